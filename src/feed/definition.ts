import type { AnyStateMachine, AnyStateNode, AnyTransitionDefinition } from 'xstate';
import type { DefinedTransition, Definition, StateValue } from './types.js';
import { leavesOf } from './trace.js';

type Named = string | { type: string } | { name: string; guards?: Named[]; stateValue?: StateValue };

/** XState's `and`, `or` and `not` are functions of those names that keep their operands. */
function nameOf(named: Named): string {
  if (typeof named === 'string') return named;
  if ('type' in named) return named.type;
  if (named.stateValue) return `in ${leavesOf(named.stateValue).join(' and ')}`;
  const operands = named.guards?.map(nameOf);
  if (!operands) return named.name;
  return named.name === 'not' ? `not ${operands[0]}` : operands.join(` ${named.name} `);
}

function transitionOf({ target, guard, actions }: AnyTransitionDefinition): DefinedTransition {
  return {
    target: target?.map(({ id }) => `#${id}`),
    guard: guard && nameOf(guard as Named),
    actions: actions.map((action) => nameOf(action as Named)),
  };
}

function describe(node: AnyStateNode): Definition {
  const states = Object.entries<AnyStateNode>(node.states);
  return {
    id: node.id,
    type: node.type,
    description: node.description,
    initial: node.type === 'compound' ? node.initial.target[0]!.key : undefined,
    states: Object.fromEntries(states.map(([key, child]) => [key, describe(child)])),
    on: Object.fromEntries([...node.transitions].map(([event, list]) => [event, list.map(transitionOf)])),
    always: (node.always ?? []).map(transitionOf),
  };
}

/** Read from the machine that runs, with delays and invocations as the events that they send. */
export const definitionOf = (machine: AnyStateMachine): Definition => describe(machine.root);
