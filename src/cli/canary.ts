import { Command } from 'commander';
import { recordOfTrial } from '../client/lost-trial.js';
import type { RemoteRegistry } from '../client/registry.js';
import { checkShare } from '../model/canary-options.js';
import { canaryHeader, type CanaryStatus } from '../model/canary.js';
import { deferred } from '../model/clock.js';
import { RootswapError } from '../model/errors.js';
import type { PushRecord } from '../model/push.js';
import { clientCommand, type ConnectionFlags, type Session, withClient } from './shared/connect.js';
import { exitCodeOf, onStop } from './shared/exit.js';
import { note, print, printJson, style } from './shared/output.js';
import { showResult } from './shared/pushing.js';
import { showRefusal, TrialView, trialGoesOn, viewFor } from './shared/trial-view.js';
import { resultLines, statusLines } from './shared/trial-words.js';
import { percentage } from './shared/values.js';

type Trial = CanaryStatus & { key: string; generation: number };

async function trialOf(registry: RemoteRegistry): Promise<Trial | null> {
  const { candidate } = await registry.status();
  return candidate?.canary
    ? { ...candidate.canary, key: candidate.key, generation: candidate.generation }
    : null;
}

async function runningTrial(registry: RemoteRegistry): Promise<Trial> {
  const trial = await trialOf(registry);
  if (trial) return trial;
  const message = `No canary is running in ${registry.name}. \`rootswap push <dir> --canary\` starts one, and \`rootswap history\` shows how the last ended.`;
  throw new RootswapError('no-canary', 'begin', message);
}

/** Resolves to the record of the trial's push, once it has ended. */
async function endOf(
  registry: RemoteRegistry,
  trial: Trial,
  onStatus?: (trial: Trial) => void,
): Promise<PushRecord> {
  const { key, generation } = trial;
  const ended = deferred<PushRecord>();
  const isOurs = (push: { key: string; generation: number | null } | null): boolean =>
    push?.key === key && push.generation === generation;
  const catchUp = async (): Promise<void> => {
    const record = await recordOfTrial(registry, trial);
    if (record) ended.resolve(record);
  };
  const subscription = await registry.subscribe(({ type, data }) => {
    if (type === 'canary' && isOurs(data)) onStatus?.(data);
    else if (type === 'push' && isOurs(data)) ended.resolve(data);
    else if (type === 'resumed') catchUp().catch(ended.reject);
  });
  subscription.ended.catch(ended.reject);
  catchUp().catch(ended.reject);
  return ended.promise.finally(() => subscription.close());
}

/** As the push itself would have, exit code included. */
function showEnd(registry: RemoteRegistry, record: PushRecord, json = false): void {
  const { failure, canary, key, generation, previous, digest, changes, targets, inDoubt, timings } = record;
  if (failure) {
    process.exitCode = exitCodeOf(failure);
    return json ? printJson({ error: failure, canary }) : showRefusal(failure, canary);
  }
  const pushed = {
    key,
    registry: registry.name,
    generation: generation!,
    previous,
    digest: digest!,
    changes,
  };
  const reach = { targets, inDoubt, behind: record.behind ?? [], warnings: [] };
  showResult({ ...pushed, ...reach, outcome: 'committed', timings, ...(canary && { canary }) }, json);
}

async function watch(flags: ConnectionFlags, { registry }: Session): Promise<void> {
  const trial = await runningTrial(registry);
  const view = new TrialView(viewFor(flags));
  const show = (status: Trial): void => (flags.json ? printJson(status) : view.update(status));
  const interrupted = deferred();
  const forget = onStop(() => interrupted.resolve());
  show(trial);
  const record = await Promise.race([endOf(registry, trial, show), interrupted.promise]).finally(() => {
    forget();
    view.stop();
  });
  if (record) return showEnd(registry, record, flags.json);
  throw new RootswapError('outcome-unknown', 'prepare', `Stopped watching. ${trialGoesOn(flags)}`);
}

async function status(flags: ConnectionFlags, { registry }: Session): Promise<void> {
  const trial = await trialOf(registry);
  if (flags.json) return printJson(trial);
  if (trial) return statusLines(trial).forEach((line) => print(...line));
  print(`No canary is running in ${registry.name}.`);
  const last = (await registry.history()).find(({ canary }) => canary)?.canary;
  if (last) for (const line of [[], ...resultLines(last).slice(0, -1)]) print(...line);
}

async function set(share: number, flags: ConnectionFlags, { registry }: Session): Promise<void> {
  await registry.canary.set(share);
  if (flags.json) return printJson({ share });
  const isMeasuring = (await trialOf(registry))?.slowMs === null;
  print(
    isMeasuring
      ? `The candidate will get ${share}% of operations, once the active code has had enough traffic to be measured.`
      : `The candidate now gets ${share}% of operations.`,
  );
}

async function promote(flags: ConnectionFlags, { registry }: Session): Promise<void> {
  const trial = await runningTrial(registry);
  await registry.canary.promote();
  showEnd(registry, await endOf(registry, trial), flags.json);
}

async function abort(flags: ConnectionFlags, { registry }: Session): Promise<void> {
  const trial = await runningTrial(registry);
  await registry.canary.abort();
  const { generation, key, active } = trial;
  if (flags.json) printJson({ key, generation });
  else
    print(`Aborted the trial of generation ${generation}. Generation ${active.generation} goes on serving.`);
}

async function header(flags: ConnectionFlags, { registry }: Session): Promise<void> {
  const value = await registry.canary.secret();
  if (flags.json) return printJson({ name: canaryHeader, value });
  print(`${canaryHeader}: ${value}`);
  if (process.stdout.isTTY) note(style('dim', 'For example: curl -H "$(rootswap canary header)" http://…'));
}

const connected =
  (work: (flags: ConnectionFlags, session: Session) => Promise<void>) =>
  (flags: ConnectionFlags): Promise<void> =>
    withClient(flags, (session) => work(flags, session));

export function canaryCommand(): Command {
  const commands = [
    clientCommand('status')
      .description('show both sides of the trial, or how the last one ended')
      .option('--watch', 'follow it to its end, and exit as its push does')
      .action((flags: ConnectionFlags & { watch?: boolean }) =>
        connected(flags.watch ? watch : status)(flags),
      ),
    clientCommand('set')
      .description("change the candidate's share of operations")
      .argument('<percent>', 'from 0 to below 100', percentage)
      .hook('preAction', ({ processedArgs }) => void checkShare(processedArgs[0]))
      .action((share: number, flags: ConnectionFlags) =>
        withClient(flags, (session) => set(share, flags, session)),
      ),
    clientCommand('promote').description('end the trial and commit the candidate').action(connected(promote)),
    clientCommand('abort').description('end the trial and discard the candidate').action(connected(abort)),
    clientCommand('header')
      .description('print the header that sends your own request to the candidate')
      .action(connected(header)),
  ];
  const canary = new Command('canary').description('watch or steer the trial that `push --canary` began');
  for (const command of commands) canary.addCommand(command);
  return canary;
}
