/** This process's part in a canary's trial. Nothing here runs outside one. */
import type { TrialTerms } from '../messages.js';
import type { Connection } from './connection.js';
import { connections, observe } from './connections.js';
import { fork } from './fork.js';
import { offerFor } from './head.js';
import { listeners } from './listener.js';
import { Meter } from './meter.js';
import { claimSession } from './sessions.js';
import { watchErrors } from './thrown.js';

let trial: { meter: Meter; undo: () => void } | undefined;

/** Begins a trial, changes its terms, or without `terms` ends it. */
export function setTrial(terms: TrialTerms | undefined): void {
  if (trial && terms) {
    trial.meter.flush();
    trial.meter.terms = terms;
    return;
  }
  trial?.undo();
  trial = terms && begin(terms);
}

function begin(terms: TrialTerms): NonNullable<typeof trial> {
  const meter = new Meter(terms);
  const forks = new Map<Connection, () => void>();
  const addFork = (connection: Connection): void => {
    if (terms.side !== 'active' || trial?.meter !== meter) return;
    const { socket } = connection;
    const remove = fork(connection, (head) => offerFor(meter.terms, head, socket.remoteAddress));
    if (!remove) return;
    forks.set(connection, remove);
    socket.once('close', () => forks.delete(connection));
  };
  const unwatch =
    terms.side === 'candidate' ? watchErrors([...listeners.values()].map(({ server }) => server)) : undefined;
  // Node gives a new connection its parser later in this tick, and reads nothing before the next.
  const connected = (connection: Connection): void => process.nextTick(addFork, connection);
  observe({
    connected,
    request(connection, request, response) {
      if (terms.side === 'candidate' && response) claimSession(request, response);
      meter.begin(connection, request, response);
    },
  });
  connections.forEach(connected);
  return {
    meter,
    undo: () => {
      observe(undefined);
      meter.stop();
      unwatch?.();
      for (const remove of forks.values()) remove();
    },
  };
}
