// What `push`, `rollback` and `dev` have in common.
import { randomUUID } from 'node:crypto';
import type { Command } from 'commander';
import type { BuildOptions, WatchOptions } from '../../build/index.js';
import type { Client, RemoteRollbackOptions } from '../../client/index.js';
import type { PushOptions } from '../../model/api.js';
import { systemClock, within } from '../../model/clock.js';
import { describeOrigin } from '../../model/origin.js';
import type { PushResult } from '../../model/push.js';
import type { ConnectionFlags, Session } from './connect.js';
import { onStop } from './exit.js';
import { note, print, printJson, style, warn } from './output.js';
import { showProgress, showWaits } from './progress.js';
import type { TrialView } from './trial-view.js';
import { resultLines } from './trial-words.js';
import { milliseconds, repeated, whole } from './values.js';
import { changeSummary, count, duration, some } from './words.js';

export interface PushFlags extends ConnectionFlags, Omit<PushOptions, 'canary'> {
  progress?: boolean;
}

export interface FolderFlags extends Pick<
  WatchOptions,
  'app' | 'include' | 'exclude' | 'settleMs' | 'pollMs'
> {
  entry?: string[];
}

export function addFolderOptions(command: Command): Command {
  return command
    .option('--app <entry>', 'take the folder as a whole app that starts at this file, such as bin/www')
    .option('--include <glob>', 'take these files as well (repeatable)', repeated)
    .option('--exclude <glob>', 'leave these files out unless they are imported (repeatable)', repeated)
    .option('--entry <module>', 'take only this module and what it reaches (repeatable)', repeated)
    .option('--settle-ms <ms>', 'how long a watched folder must be still (default: 4)', milliseconds)
    .option('--poll-ms <ms>', 'also read a watched folder this often', milliseconds);
}

export const buildOptions = ({ app, include, exclude, entry }: FolderFlags): BuildOptions => ({
  app,
  include,
  exclude,
  entries: entry,
});

export function watchOptions(flags: FolderFlags): WatchOptions {
  return { ...buildOptions(flags), settleMs: flags.settleMs, pollMs: flags.pollMs };
}

export function addPushOptions(command: Command, minTargets: number): Command {
  return command
    .option('-m, --message <text>', 'say what this is, for history and status')
    .option('--barrier', 'let no operation on the old code overlap one on the new, on any target')
    .option('--reset-state <key>', 'make this state() afresh rather than migrate it (repeatable)', repeated)
    .option('--strict-packages', 'refuse if a target has another version of a package than the build')
    .option('--key <key>', "repeating a key gives the first push's outcome (default: random)")
    .option('--min-targets <count>', `wait for this many targets (default: ${minTargets})`, whole)
    .option('--tolerate <count>', 'how many targets may be lost before the commit', whole)
    .option('--wait-timeout-ms <ms>', 'how long to wait for targets', milliseconds)
    .option('--prepare-timeout-ms <ms>', 'how long targets have to prepare', milliseconds)
    .option('--drain-timeout-ms <ms>', 'how long a hold waits for running operations', milliseconds)
    .option('--progress', 'show each phase and target (default: on a terminal)')
    .option('--no-progress', 'show only the outcome');
}

export function pushOptions(flags: PushFlags, trial?: TrialView): RemoteRollbackOptions {
  const { barrier, resetState, key, minTargets, tolerate, message, strictPackages } = flags;
  const { waitTimeoutMs, prepareTimeoutMs, drainTimeoutMs } = flags;
  const onProgress = showProgress(flags.progress ?? (process.stderr.isTTY && !flags.json), trial);
  const timeouts = { waitTimeoutMs, prepareTimeoutMs, drainTimeoutMs };
  const given = Object.entries({
    barrier,
    resetState,
    key,
    minTargets,
    tolerate,
    message,
    strictPackages,
    ...timeouts,
    onProgress,
  });
  return Object.fromEntries(given.filter(([, value]) => value !== undefined));
}

/** The most that a known outcome waits for the status, which an orchestrator that has gone would hold up. */
const statusMs = 5000;

interface Outcome extends PushResult {
  /** The generation that is active instead. */
  replacedBy?: number;
}

/**
 * A repeated key gives an outcome that a later push may have undone, and an unchanged push asks no target what it
 * runs. Either would pass for code that is live, so the registry's status completes them.
 */
async function asOfNow(result: PushResult, { registry }: Session, { key }: PushFlags): Promise<Outcome> {
  if (key === undefined && result.outcome !== 'unchanged') return result;
  // The outcome stands even if the status cannot be read.
  const status = registry.status().catch(() => undefined);
  const now = await within(systemClock, statusMs, status, () => undefined);
  if (!now || now.generation === null) return result;
  if (now.generation !== result.generation) return { ...result, replacedBy: now.generation };
  if (result.outcome !== 'unchanged') return result;
  const behind = now.targets.filter(
    ({ state, generation }) => state !== 'closed' && generation !== now.generation,
  );
  return { ...result, behind: behind.map(({ name }) => name) };
}

/** Sends a push or a rollback under its key, and shows what holds it up and how it ended. */
export async function showOutcome(
  send: (key: string) => Promise<PushResult>,
  session: Session,
  flags: PushFlags,
): Promise<void> {
  const { key = randomUUID() } = flags;
  const ended = new AbortController();
  // The push itself reports a lost orchestrator.
  showWaits(session.registry, key, ended.signal).catch(() => {});
  const outcome = send(key)
    .finally(() => ended.abort())
    .then((result) => asOfNow(result, session, flags));
  showResult(await untilInterrupted(session.client, outcome), flags.json);
}

export function showResult(result: Outcome, json = false): void {
  if (json) return printJson(result);
  const { generation, outcome, restores, targets, timings, changes, inDoubt, behind, warnings } = result;
  const name = `generation ${generation}`;
  if (result.replacedBy !== undefined) {
    const was = outcome === 'unchanged' ? 'had this code already' : 'was committed';
    print(style('yellow', name), ` ${was}, but generation ${result.replacedBy} has replaced it`);
    for (const { message } of warnings) warn(message);
    return warn(
      'To deploy this code again, push it anew. A --key that was used before only repeats its outcome.',
    );
  }
  if (outcome === 'unchanged') {
    const lacking = behind.length > 0 ? `; not on it: ${some(behind)}` : '';
    print(style(lacking ? 'yellow' : 'bold', name), ' has this code already; nothing was done', lacking);
    if (lacking) warn(`\`rootswap status\` says what keeps ${some(behind)} from ${name}.`);
    return warnings.forEach(({ message }) => warn(message));
  }
  if (result.canary) for (const line of resultLines(result.canary)) note(...line);
  const summary = changeSummary(changes);
  // Warnings go to standard error, so the line that a script keeps must itself say who lacks the code.
  const all = targets.length + inDoubt.length + behind.length;
  const share = all > targets.length ? `${targets.length} of ` : '';
  print(
    style(behind.length > 0 ? 'yellow' : 'green', name),
    restores === undefined ? '' : `, a rollback to ${restores},`,
    targets.length > 0
      ? ` is live on ${share}${count(all, 'target')}`
      : ' is committed; no target has it yet',
    behind.length > 0 ? `; left behind: ${some(behind)}` : '',
    style('dim', ` (${duration(timings.total)}${summary && `; ${summary}`})`),
  );
  const origin = restores === undefined ? '' : describeOrigin(result.origin);
  if (origin) print(style('dim', `  restored: ${origin}`));
  for (const { module, reason } of result.reloaded ?? [])
    print(style('dim', `  ${module} was loaded afresh: ${reason}`));
  if (inDoubt.length > 0)
    warn(`No receipt from ${some(inDoubt)}. The commit stands, and they will catch up.`);
  if (behind.length > 0)
    warn(
      `${some(behind)} took no part, and will catch up once able to. \`rootswap status\` shows whether they have.`,
    );
  for (const { message } of warnings) warn(message);
}

/** A push outlives its caller. Closing the client on Ctrl-C has it reported as unknown, with its key. */
export async function untilInterrupted<T>(client: Client, work: Promise<T>): Promise<T> {
  const remove = onStop(() => void client.close());
  try {
    return await work;
  } finally {
    remove();
  }
}
