import {
  type AnyActorRef,
  type AnyMachineSnapshot,
  type AnyStateMachine,
  type AnyStateNode,
  type AnyTransitionDefinition,
  createActor,
  type InspectionEvent,
} from 'xstate';
import { getStateNodes } from 'xstate/graph';

const nodesOf = (machine: AnyStateMachine): AnyStateNode[] => [machine.root, ...getStateNodes(machine)];

/** Such as `target.link.lost on hello`, with `#2` for the second of several on one event. */
export function transitionName(transition: AnyTransitionDefinition): string {
  const { source, eventType } = transition;
  const siblings = (eventType ? source.transitions.get(eventType) : source.always)!;
  const event = eventType.replace(/^xstate\./, '').replace(`.${source.id}`, '');
  const place = siblings.length > 1 ? ` #${siblings.indexOf(transition) + 1}` : '';
  return `${source.id} ${event ? `on ${event}` : 'always'}${place}`;
}

export function transitionsOf(machine: AnyStateMachine): string[] {
  return nodesOf(machine)
    .flatMap((node) => [...[...node.transitions.values()].flat(), ...(node.always ?? [])])
    .map(transitionName);
}

/**
 * Notes which states and transitions running actors reach.
 *
 * @example
 * const coverage = new Coverage([candidateMachine]);
 * await simulate({ seeds: 200, inspect: coverage.inspect });
 * coverage.missing(); // ['candidate.prepared on discard', …]
 */
export class Coverage {
  /** The ids of states, and the names of transitions. */
  readonly reached = new Set<string>();
  readonly #machines: Map<string, AnyStateMachine>;

  constructor(machines: readonly AnyStateMachine[]) {
    this.#machines = new Map(machines.map((machine) => [machine.id, machine]));
  }

  /** Pass it as `inspect` to a fleet, an orchestrator, an agent or an actor. */
  readonly inspect = (event: InspectionEvent): void => {
    const { logic } = event.actorRef as AnyActorRef & { logic?: { id?: string } };
    const machine = this.#machines.get(logic?.id ?? '');
    if (!machine) return;
    if (event.type === '@xstate.snapshot' && event.event.type === 'xstate.init') {
      // An actor takes its first transitions as it is made, before anyone can watch it. One that is made
      // from the same input and never started takes the same, and does nothing else.
      const twin = (made: InspectionEvent): void => this.#note(made);
      createActor(machine, { input: event.event.input, inspect: twin });
    }
    this.#note(event);
  };

  /** Every state and transition that has not been reached. */
  missing(): string[] {
    return [...this.#machines.values()]
      .flatMap((machine) => [...nodesOf(machine).map(({ id }) => id), ...transitionsOf(machine)])
      .filter((name) => !this.reached.has(name));
  }

  #note(event: InspectionEvent): void {
    if (event.type !== '@xstate.microstep' && event.type !== '@xstate.snapshot') return;
    for (const { id } of (event.snapshot as AnyMachineSnapshot)._nodes ?? []) this.reached.add(id);
    if (event.type === '@xstate.snapshot') return;
    for (const transition of event._transitions) {
      this.reached.add(transitionName(transition)).add(transition.source.id);
    }
  }
}
