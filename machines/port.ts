// How a statechart reaches the world. A chart names its effects, and a port is the object that performs them.
import { type Actor, type ActorOptions, type AnyStateMachine, createActor } from 'xstate';

/**
 * Stands for an action that reaches the world. It does nothing until `provide()` supplies it, so a chart can
 * be explored and drawn as it is.
 */
export const effect = (): void => {};

/** Stands for work that `provide()` supplies. */
export const unprovided = (name: string) => (): Promise<never> =>
  Promise.reject(new Error(`provide the actor "${name}"`));

/** Finds the port of the actor that is running an action or an invoked actor, from its arguments. */
export type PortOf<Port> = (args: { system: object }) => Port;

/** A chart with its effects provided. The compiler checks that each of its actors is given a `Port`. */
export interface BoundChart<Machine extends AnyStateMachine, Port> {
  /** The actor is not started. */
  createActor: (port: Port, options: ActorOptions<Machine>) => Actor<Machine>;
}

/**
 * Binds a chart to its effects once, for all its actors, since `provide()` copies the whole chart. The port
 * is kept out of the context, where the inspector would see it.
 *
 * @example
 * const chart = bindChart((of: PortOf<{ close(): void }>) =>
 *   targetMachine.provide({ actions: { closeSocket: (args) => of(args).close() } }),
 * );
 * chart.createActor(socket, { input }).start();
 */
export function bindChart<Machine extends AnyStateMachine, Port>(
  provide: (of: PortOf<Port>) => Machine,
): BoundChart<Machine, Port> {
  const ports = new WeakMap<object, Port>();
  const machine = provide(({ system }) => {
    const port = ports.get(system);
    // Guards and `assign` of the initial state run inside XState's `createActor`, before there is a port.
    if (port === undefined) throw new Error(`An actor of the chart "${machine.id}" has no port yet.`);
    return port;
  });
  return {
    createActor(port, options) {
      const actor = createActor<AnyStateMachine>(machine, options);
      ports.set(actor.system, port);
      return actor as Actor<Machine>;
    },
  };
}
