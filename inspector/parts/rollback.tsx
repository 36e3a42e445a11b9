import { useState } from 'preact/hooks';
import type { GenerationStatus } from '../../src/model/api.js';
import { describeOrigin } from '../../src/model/origin.js';
import type { PushResult } from '../../src/model/push.js';
import { lineageOf } from '../lineage.js';
import { rollBack } from '../link/rollback.js';
import type { Notice, Work } from '../notices.js';
import { useSession } from '../session.js';
import { count, someOf, timeOf } from '../words.js';
import { Icon } from './basics.js';
import { Confirm } from './confirm.js';
import { OriginFacts } from './origin.js';

function noticeOf(result: PushResult, restored: number): Notice {
  const { registry, outcome, generation, targets, inDoubt, behind, warnings } = result;
  if (outcome === 'unchanged') {
    const text = `The code of generation ${restored} was active in ${registry} already.`;
    if (behind.length === 0) return { tone: 'good', text };
    return { tone: 'warn', text: `${text} Not on it: ${someOf(behind, 5)}.` };
  }
  const buts = [
    inDoubt.length > 0 && `No receipt came from ${someOf(inDoubt, 5)}.`,
    behind.length > 0 && `Left behind: ${someOf(behind, 5)}.`,
    warnings.length > 0 && `Its push has ${count(warnings.length, 'warning')}.`,
  ].filter(Boolean);
  const done = `Generation ${generation} of ${registry} restored generation ${restored} on ${count(targets.length, 'target')}.`;
  return { tone: buts.length > 0 ? 'warn' : 'good', text: [done, ...buts].join(' ') };
}

const isChoice = ({ retained, digest }: GenerationStatus, active: string | null): boolean =>
  retained && digest !== active;

/** It names a generation, so a push that lands while it is open cannot change what is restored. */
function Dialog({ to, onClose }: { to: number | undefined; onClose(): void }) {
  const { live, feed, rollingBack } = useSession();
  const { generations, generation: active, digest, name: registry } = feed.summary!;
  const [opened] = useState({ active, undoTo: generations.find((each) => each.active)?.undoTo });
  const [wanted, setWanted] = useState(to ?? opened.undoTo);
  const [barrier, setBarrier] = useState(false);
  const [force, setForce] = useState(false);
  const choices = generations.filter((each) => isChoice(each, digest));
  const chosen = choices.find((each) => each.generation === wanted);

  const act: Work = async (progress) => {
    const { generation } = chosen!;
    const options = { ...(barrier && { barrier }), ...(force && { force }) };
    const params = { registry, generation, ...(generation === opened.undoTo && { undo: true }), options };
    const onRetry = () =>
      progress('the answer was lost, and is being asked for. Do not repeat the rollback.');
    rollingBack.add(registry);
    return noticeOf(
      await rollBack(live, params, onRetry).finally(() => rollingBack.delete(registry)),
      generation,
    );
  };
  const whyNone = !wanted
    ? `Generation ${opened.active} has none before it to go back to.`
    : generations.some((each) => each.generation === wanted && each.digest === digest)
      ? `The code of generation ${wanted} is active already.`
      : `Generation ${wanted} is no longer retained.`;
  return (
    <Confirm title={`Roll back ${registry}?`} verb="Roll back" act={act} onClose={onClose} disabled={!chosen}>
      {active !== opened.active && <p class="warn">Generation {active} became active while this was open.</p>}
      {chosen ? (
        <p>
          The code of generation {chosen.generation} is pushed to {count(feed.targets.size, 'target')} under a
          new number. Running operations finish on the code they started with.
        </p>
      ) : (
        <p class="warn">{whyNone} You can choose another.</p>
      )}
      <label>
        Restore
        <select
          value={chosen?.generation ?? 0}
          onChange={({ currentTarget }) => setWanted(Number(currentTarget.value))}
        >
          {!chosen && <option value={0}>Choose…</option>}
          {choices.map((each) => (
            <option key={each.generation} value={each.generation}>
              {[
                `Generation ${each.generation}`,
                ...lineageOf(feed, each),
                timeOf(each.at, feed.at),
                describeOrigin(each.origin) || count(each.modules, 'module'),
              ].join(' · ')}
            </option>
          ))}
        </select>
      </label>
      <OriginFacts origin={chosen?.origin} />
      <label>
        <input type="checkbox" checked={barrier} onChange={() => setBarrier(!barrier)} />
        With a barrier, so that old and new code never overlap
      </label>
      <label>
        <input type="checkbox" checked={force} onChange={() => setForce(!force)} />
        Force past a stuck push and targets that refuse
      </label>
      {rollingBack.has(registry) && <p class="warn">Your earlier rollback has no outcome yet.</p>}
    </Confirm>
  );
}

/** Without `to`, it offers what `rootswap rollback` would restore. */
export function Rollback({ to }: { to?: GenerationStatus }) {
  const { operates, feed } = useSession();
  const [open, setOpen] = useState(false);
  const { generations, digest } = feed.summary!;
  const offered = (to ? [to] : generations).some((each) => isChoice(each, digest));
  return (
    <>
      {operates && offered && (
        <button onClick={() => setOpen(true)}>
          <Icon name="undo" /> {to ? `Roll back to ${to.generation}…` : 'Roll back…'}
        </button>
      )}
      {open && <Dialog to={to?.generation} onClose={() => setOpen(false)} />}
    </>
  );
}
