// In a push, a thousand targets in the same state get the same event. A statechart's step is a pure function of the
// two, so it is worked out for the first target, and the others take its result and run its effects for themselves.
import type { ExecutableActionObject } from 'xstate';
import type { RootName } from '../../../machines/ledger.js';
import type { targetMachine } from '../../../machines/target.js';
import type { TargetSnapshot } from './status.js';

type Chart = typeof targetMachine;

/** All that the chart's guards and `assign`s read of a shared event. They never read the target's name. */
interface Cause {
  type: string;
  root?: RootName | null;
  previous?: RootName | null;
  migrates?: boolean;
}

interface Step {
  cause: Cause;
  next: TargetSnapshot;
  actions: ExecutableActionObject[];
}

const sharedEvents = new Set(['prepare', 'prepared', 'hold', 'held', 'swap', 'swapped']);
const mostSteps = 64;

const sameRoot = (a: Cause['root'], b: Cause['root']): boolean =>
  a?.generation === b?.generation && a?.digest === b?.digest;
const sameCause = (a: Cause, b: Cause): boolean =>
  a.type === b.type &&
  a.migrates === b.migrates &&
  sameRoot(a.root, b.root) &&
  sameRoot(a.previous, b.previous);

/** The steps that have been taken from each state and context, whatever the target's name. */
class KnownSteps {
  readonly #byContents = new Map<string, Step[]>();
  /** XState makes a new `value` for each new context, so targets that share one came by the same step. */
  #byValue = new WeakMap<object, Step[]>();
  #count = 0;

  from({ value, context }: TargetSnapshot): Step[] {
    let steps = this.#byValue.get(value);
    if (steps) return steps;
    const key = JSON.stringify([value, { ...context, name: '' }]);
    if (!(steps = this.#byContents.get(key))) this.#byContents.set(key, (steps = []));
    this.#byValue.set(value, steps);
    return steps;
  }

  /** Called for each step that had to be worked out. */
  makeRoom(): void {
    if (++this.#count % mostSteps > 0) return;
    this.#byContents.clear();
    this.#byValue = new WeakMap();
  }
}

/** XState's own actions set timers and raise events, and are bound to the actor that they were made for. */
const isBuiltIn = ({ type }: ExecutableActionObject): boolean => type.startsWith('xstate.');

/** Changes `chart`. An actor that is being watched works out its own steps, because its watcher wants each part. */
export function shareSteps(chart: Chart, isWatched: (scope: { system: object }) => boolean): Chart {
  const knownSteps = new KnownSteps();
  const workOut = chart.transition.bind(chart);

  chart.transition = (snapshot, event, scope) => {
    if (!sharedEvents.has(event.type) || isWatched(scope)) return workOut(snapshot, event, scope);
    const steps = knownSteps.from(snapshot);
    const known = steps.find(({ cause }) => sameCause(cause, event));
    if (known) {
      const { name } = snapshot.context;
      const { self, system } = scope;
      for (const action of known.actions) {
        const context = { ...action.info.context, name };
        scope.actionExecutor({ ...action, info: { context, event, self, system } } as ExecutableActionObject);
      }
      return { ...known.next, context: { ...known.next.context, name } };
    }

    const actions: ExecutableActionObject[] = [];
    let shareable = true;
    const next = workOut(snapshot, event, {
      ...scope,
      actionExecutor(action) {
        shareable &&= !isBuiltIn(action);
        // Only the context is kept, so that a step holds on to no actor.
        actions.push({ ...action, info: { context: action.info.context } } as ExecutableActionObject);
        scope.actionExecutor(action);
      },
    });
    if (shareable) steps.push({ cause: event, next, actions });
    knownSteps.makeRoom();
    return next;
  };
  return chart;
}
