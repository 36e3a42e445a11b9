import { headlineOf } from '../../src/model/origin.js';
import type { PushRecord } from '../../src/model/push.js';
import { verdictOf } from '../canary/trials.js';
import { stillInDoubt } from '../lineage.js';
import { useSession } from '../session.js';
import { count, duration, someOf, timeOf } from '../words.js';
import { Empty, Mark } from './basics.js';

export function Outcome({ push }: { push: PushRecord }) {
  const { outcome } = push;
  if (stillInDoubt(useSession().feed, push).length > 0) return <Mark tone="warn">in doubt</Mark>;
  return (
    <Mark tone={outcome === 'committed' ? 'good' : outcome === 'refused' ? 'bad' : 'idle'}>{outcome}</Mark>
  );
}

function summaryOf({ failure, restores, kind, changes, canary, origin }: PushRecord): string {
  if (failure) return failure.message;
  if (restores !== undefined) return `${kind} to ${restores}`;
  const changed =
    headlineOf(origin?.message) ||
    someOf([...changes.changed, ...changes.added, ...changes.removed], 2) ||
    'no change';
  return canary ? `trial ${verdictOf(canary)}: ${changed}` : changed;
}

export function PushList({ selected }: { selected?: string | undefined }) {
  const session = useSession();
  const { pushes, summary, at } = session.feed;
  const { candidate } = summary!;
  const running = candidate && !pushes.some(({ key }) => key === candidate.key);
  if (!running && pushes.length === 0) {
    return (
      <Empty title="No push yet">
        Run <code>rootswap push &lt;folder&gt;</code>.
      </Empty>
    );
  }
  const link = (key: string) => ({
    href: session.href({ view: 'pushes', push: key }),
    'aria-current': key === selected,
  });
  return (
    <div class="scroll push-list">
      {running && (
        <a class="row" {...link(candidate.key)}>
          <b>{candidate.generation}</b>
          <Mark tone="busy">{candidate.state}</Mark>
          <span class="dim clip">
            {candidate.canary ? `on trial at ${candidate.canary.share}%` : 'under way'}
          </span>
        </a>
      )}
      {pushes.map((push) => (
        <a class="row" key={push.key} {...link(push.key)}>
          <b>{push.generation ?? '–'}</b>
          <Outcome push={push} />
          <span class="clip" title={summaryOf(push)}>
            {push.warnings && <span class="warn">{count(push.warnings.length, 'warning')} · </span>}
            {summaryOf(push)}
          </span>
          <span class="number dim">{duration(push.timings.total)}</span>
          <time class="number dim">{timeOf(push.at, at)}</time>
        </a>
      ))}
    </div>
  );
}
