// What is wrong with a registry. The page's banner and the orchestrator's word on other registries share it.
import type { TargetStatus } from '../model/api.js';
import type { OrderSummary } from '../model/order.js';
import type { RegistryTrouble, Summary } from './types.js';
import { isLeftover, type KnownWarning, stands, warnersOf } from './warnings.js';
import { count, percent, someOf } from './words.js';

export interface Trouble extends Omit<RegistryTrouble, 'registry'> {
  detail: string;
}

interface Facts {
  summary: Summary;
  targets: readonly TargetStatus[];
  orders: readonly Pick<OrderSummary, 'id' | 'state'>[];
  warnings: readonly KnownWarning[];
}

/** Null for a target that has had no call. An earlier recording has only a generation's totals. */
export function errorShareOf({ recent, counts, generation }: TargetStatus): number | null {
  const { calls = 0, errors = 0 } = recent ?? counts.find((each) => each.generation === generation) ?? {};
  return calls > 0 ? Math.min(1, errors / calls) : null;
}

const failingShare = 0.1;
const gravelyFailingShare = 0.5;

export function failingToneOf(target: TargetStatus): Trouble['tone'] | undefined {
  const share = errorShareOf(target) ?? 0;
  return share >= gravelyFailingShare ? 'bad' : share >= failingShare ? 'warn' : undefined;
}

export const needsAttention = ({ state, link, trouble }: TargetStatus): boolean =>
  state === 'broken' || link === 'lost' || !!trouble;

const namesOf = (targets: readonly TargetStatus[]): string => someOf(targets.map(({ name }) => name));

/** Names no target that has left as if it were there, and not one target as if it were known to be the only one. */
function detailOf(warning: KnownWarning, members: ReadonlySet<string>): string {
  const { failure, maybeOn = [] } = warning;
  const present = (names: string[]): string[] => names.filter((name) => members.has(name));
  const [known, possible] = [present(warnersOf(warning)), present(maybeOn)];
  const who = known.length > 0 ? someOf(known) : failure.target && `${failure.target}, which has left`;
  const others = possible.length > 0 ? `, and perhaps ${someOf(possible)}` : '';
  return who ? `${who}${others}: ${failure.message}` : failure.message;
}

/** Worst first. */
export function troublesOf({ summary: { state, generation }, targets, orders, warnings }: Facts): Trouble[] {
  const troubles: Trouble[] = [];
  const add = (tone: Trouble['tone'], headline: string, detail: string): void =>
    void troubles.push({ tone, headline, detail });
  const serving = generation === null ? 'Nothing is committed.' : `Generation ${generation} is active.`;

  if (state === 'broken') {
    const doubtful = targets.filter(({ reason }) => reason === 'in-doubt');
    const why = doubtful.length > 0 ? `No receipt from ${namesOf(doubtful)}.` : 'An outcome is not known.';
    add('bad', 'The registry is broken', `${why} Pushes wait until that is settled.`);
  }

  const reached = targets.filter(({ link }) => link !== 'lost');
  const failing = reached.filter(failingToneOf).sort((a, b) => errorShareOf(b)! - errorShareOf(a)!);
  if (failing[0]) {
    const shares = failing.map((target) => `${target.name} (${percent(errorShareOf(target)!)})`);
    const headline = `Calls fail on ${count(failing.length, 'target')}`;
    add(failingToneOf(failing[0])!, headline, `${someOf(shares)}. ${serving}`);
  }

  const troubled = targets.filter(needsAttention);
  if (reached.length === 0 && (generation !== null || targets.length > 0)) {
    add(
      'warn',
      'No target is connected',
      targets.length > 0 ? `Lost: ${namesOf(targets)}. ${serving}` : serving,
    );
  } else if (troubled.length > 0) {
    const headline = `${count(troubled.length, 'target')} ${troubled.length === 1 ? 'needs' : 'need'} attention`;
    add('warn', headline, `${namesOf(troubled)}. ${serving}`);
  }

  const members = new Set(targets.map(({ name }) => name));
  const standing = warnings.filter((warning) => stands(warning, generation, members));
  const leftover = standing.find(({ failure }) => isLeftover(failure));
  const own = standing.filter(({ failure }) => !isLeftover(failure));
  const hook = own.find(({ failure }) => failure.code === 'hook-failed');
  if (hook) add('warn', `A hook failed in generation ${generation}`, detailOf(hook, members));
  else if (own[0]) add('warn', `Generation ${generation} has a warning`, detailOf(own[0], members));
  if (leftover) add('warn', 'Old code was not cleaned up', detailOf(leftover, members));

  const differing = targets.filter((target) => target.warnings);
  if (differing.length > 0) {
    add(
      'warn',
      `Other packages on ${count(differing.length, 'target')}`,
      `${namesOf(differing)}. ${serving}`,
    );
  }

  const unknown = orders.filter((order) => order.state === 'unknown').map(({ id }) => id);
  if (unknown.length > 0) {
    add('warn', `${count(unknown.length, 'order')} in an unknown state`, `${someOf(unknown)}. ${serving}`);
  }
  return troubles;
}
