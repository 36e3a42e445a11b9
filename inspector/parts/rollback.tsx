import { useState } from 'preact/hooks';
import type { GenerationStatus } from '../../src/model/api.js';
import { describeOrigin } from '../../src/model/origin.js';
import type { PushResult } from '../../src/model/push.js';
import { useSession } from '../session.js';
import { count, timeOf } from '../words.js';
import { Icon } from './basics.js';
import { Confirm } from './confirm.js';
import { OriginFacts } from './origin.js';

/** The dialog names a generation, so a push that lands while it is open cannot change what is restored. */
export function Rollback({ to }: { to?: GenerationStatus }) {
  const { live, operates, feed } = useSession();
  const [chosen, setChosen] = useState<number>();
  const [barrier, setBarrier] = useState(false);
  const [force, setForce] = useState(false);
  const { generations, digest, name } = feed.summary!;
  const choices = generations.filter((each) => each.retained && each.digest !== digest);
  // A generation that a rollback undid is the last that anyone wants back.
  const undone = feed.pushes.filter(({ kind, outcome }) => kind === 'rollback' && outcome === 'committed');
  const isUndone = (each: GenerationStatus) => undone.some(({ previous }) => previous === each.generation);
  const offered = to
    ? choices.find((each) => each === to)
    : (choices.find((each) => !isUndone(each)) ?? choices[0]);

  const act = async (): Promise<string> => {
    const options = { ...(barrier && { barrier }), ...(force && { force }) };
    const result = (await live.request('rollback', { generation: chosen, options })) as PushResult;
    if (result.outcome === 'unchanged') return `The code of generation ${chosen} was active already.`;
    const doubt = result.inDoubt.length > 0 ? `, with ${result.inDoubt.length} in doubt` : '';
    const behind =
      result.behind.length > 0
        ? ` Left behind: ${result.behind.slice(0, 5).join(', ')}${result.behind.length > 5 ? ' and more' : ''}.`
        : '';
    return `Generation ${result.generation} restored generation ${chosen} on ${count(result.targets.length, 'target')}${doubt}.${behind}`;
  };
  return (
    <>
      {operates && offered && (
        <button onClick={() => (setChosen(offered.generation), setBarrier(false), setForce(false))}>
          <Icon name="undo" /> {to ? `Roll back to ${to.generation}…` : 'Roll back…'}
        </button>
      )}
      {chosen !== undefined && (
        <Confirm title={`Roll back ${name}?`} verb="Roll back" act={act} onClose={() => setChosen(undefined)}>
          <p>
            The code of generation {chosen} is pushed to {count(feed.targets.size, 'target')} under a new
            number. Running operations finish on the code they started with.
          </p>
          <label>
            Restore
            <select value={chosen} onChange={({ currentTarget }) => setChosen(Number(currentTarget.value))}>
              {choices.map(({ generation, at, modules, origin }) => (
                <option key={generation} value={generation}>
                  Generation {generation} · {timeOf(at, feed.at)} ·{' '}
                  {describeOrigin(origin) || count(modules, 'module')}
                </option>
              ))}
            </select>
          </label>
          <OriginFacts origin={choices.find((each) => each.generation === chosen)?.origin} />
          <label>
            <input type="checkbox" checked={barrier} onChange={() => setBarrier(!barrier)} />
            With a barrier, so that old and new code never overlap
          </label>
          <label>
            <input type="checkbox" checked={force} onChange={() => setForce(!force)} />
            Force past a stuck push and targets that refuse
          </label>
        </Confirm>
      )}
    </>
  );
}
