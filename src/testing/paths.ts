import type {
  AnyActorLogic,
  AnyActorScope,
  AnyEventObject,
  AnyStateMachine,
  InputFrom,
  SnapshotFrom,
} from 'xstate';
import { type AdjacencyMap, getAdjacencyMap } from 'xstate/graph';
import { invalidOption } from '../model/options.js';
import { transitionName, transitionsOf } from './coverage.js';

export interface ExploreOptions<Machine extends AnyStateMachine> {
  input?: InputFrom<Machine> | undefined;
  /**
   * The events to try in a state, by a name of your choice. Time-outs are tried unasked. The end of an invoked
   * actor is `{ type: 'xstate.done.actor.<id>', output }`.
   */
  events(snapshot: SnapshotFrom<Machine>): Record<string, AnyEventObject | false | undefined>;
  /** What tells two contexts apart. It must take few values. Default: the whole context. */
  abstract?: ((context: SnapshotFrom<Machine>['context']) => unknown) | undefined;
  /** The most states to explore. Default 10,000. */
  limit?: number | undefined;
}

export interface Step<Snapshot> {
  /** The event's name in `events`, or `after <delay>`. */
  name: string;
  event: AnyEventObject;
  /** The transitions that it takes, those that follow by themselves included. */
  transitions: string[];
  /** The snapshot after it. */
  state: Snapshot;
}

interface Edge<Snapshot> extends Step<Snapshot> {
  to: string;
}

type Move = Pick<Step<never>, 'name' | 'event' | 'transitions'> & { type: string };

/** Every state that a statechart can reach on some events, and the steps between them. */
export class ChartGraph<Machine extends AnyStateMachine> {
  readonly #machine: Machine;
  readonly #edges = new Map<string, Edge<SnapshotFrom<Machine>>[]>();
  readonly #start: string;

  constructor(machine: Machine, options: ExploreOptions<Machine>) {
    const { input, events, abstract = (context) => context, limit = 10_000 } = options;
    const keyOf = ({ value, context }: SnapshotFrom<Machine>): string =>
      JSON.stringify([value, abstract(context)]);
    let explored = 0;
    // The chart itself, on events that carry a name and collect the transitions that they take.
    const logic = {
      getInitialSnapshot: (scope: AnyActorScope) => machine.getInitialSnapshot(scope, input),
      transition(snapshot: SnapshotFrom<Machine>, move: Move, scope: AnyActorScope) {
        const watching = scope.system.inspect((seen) => {
          if (seen.type === '@xstate.microstep')
            move.transitions.push(...seen._transitions.map(transitionName));
        });
        const next = machine.transition(snapshot, move.event, scope);
        watching.unsubscribe();
        return next;
      },
    };
    const adjacency: AdjacencyMap<SnapshotFrom<Machine>, Move> = getAdjacencyMap(
      logic as unknown as AnyActorLogic,
      {
        serializeState: keyOf,
        serializeEvent: ({ name }: Move) => name,
        stopWhen: ({ status }: SnapshotFrom<Machine>) => status !== 'active',
        events: (snapshot: SnapshotFrom<Machine>) => {
          if (++explored > limit) {
            throw invalidOption(
              `${machine.id} has over ${limit} states. Tell fewer apart with abstract.`,
              'start',
            );
          }
          return Object.entries({ ...timeoutsOf(snapshot), ...events(snapshot) }).flatMap(([name, event]) =>
            event && handles(snapshot, event.type)
              ? [{ type: event.type, name, event, transitions: [] }]
              : [],
          );
        },
      },
    );
    for (const [key, { transitions }] of Object.entries(adjacency)) {
      const edges = Object.values<{ event: Move; state: SnapshotFrom<Machine> }>(transitions).map(
        ({ event, state }) => {
          const { type: _, ...move } = event;
          return { ...move, state, to: keyOf(state) };
        },
      );
      this.#edges.set(
        key,
        edges.filter((edge) => edge.transitions.length > 0),
      );
    }
    this.#machine = machine;
    this.#start = Object.keys(adjacency)[0]!;
  }

  get size(): number {
    return this.#edges.size;
  }

  /** A shortest path whose last step takes `transition`, and that has none of the steps to `avoid`. */
  pathTo(
    transition: string,
    avoid: (step: Step<SnapshotFrom<Machine>>) => boolean = () => false,
  ): Step<SnapshotFrom<Machine>>[] | undefined {
    const paths = new Map<string, Edge<SnapshotFrom<Machine>>[]>([[this.#start, []]]);
    for (const [key, path] of paths) {
      for (const edge of this.#edges.get(key)!) {
        if (avoid(edge)) continue;
        if (edge.transitions.includes(transition)) return [...path, edge];
        if (!paths.has(edge.to)) paths.set(edge.to, [...path, edge]);
      }
    }
    return undefined;
  }

  /** Paths that between them take every transition that the events can. */
  paths(): Step<SnapshotFrom<Machine>>[][] {
    const shortest = transitionsOf(this.#machine).flatMap((goal) => {
      const path = this.pathTo(goal);
      return path ? [{ goal, path }] : [];
    });
    const taken = new Set<string>();
    return shortest
      .sort((a, b) => b.path.length - a.path.length)
      .flatMap(({ goal, path }) => {
        if (taken.has(goal)) return [];
        for (const { transitions } of path) for (const name of transitions) taken.add(name);
        return [path];
      });
  }
}

type Nodes = Pick<ReturnType<AnyStateMachine['getInitialSnapshot']>, '_nodes'>;

function handles({ _nodes }: Nodes, type: string): boolean {
  return _nodes.some(
    ({ transitions }: AnyStateMachine['root']) => transitions.has(type) || transitions.has('*'),
  );
}

function timeoutsOf({ _nodes }: Nodes): Record<string, AnyEventObject> {
  const timers = _nodes.flatMap(({ after }: AnyStateMachine['root']) => after);
  return Object.fromEntries(
    timers.map(({ delay, eventType }: AnyStateMachine['root']['after'][number]) => [
      `after ${String(delay)}`,
      { type: eventType },
    ]),
  );
}

/**
 * Explores a statechart with `xstate/graph`.
 *
 * @example
 * const graph = explore(registryMachine, { events: () => ({ teardown: { type: 'teardown' } }) });
 * for (const path of graph.paths()) for (const { event, state } of path) …
 */
export function explore<Machine extends AnyStateMachine>(
  machine: Machine,
  options: ExploreOptions<Machine>,
): ChartGraph<Machine> {
  if (typeof options?.events !== 'function') {
    throw invalidOption('explore needs events: a function from a snapshot to events by name.', 'start');
  }
  return new ChartGraph(machine, options);
}
