/** Carries out what the supervisor asks. */
import { cmd, type Handle, type ToApp } from '../messages.js';
import { check } from './check.js';
import { connections, countRequests, pinned, report, watchConnections } from './connections.js';
import { listeners } from './listener.js';
import { reportLoaded } from './loaded.js';
import { withParserSnapshot } from './parsers.js';
import { tell } from './supervisor.js';
import { setTrial } from './trial.js';

const reportEveryMs = 250;
/** A connection can become quiet, or finish a handshake, with no event to say so. */
const sweepEveryMs = 50;

let state: 'waiting' | 'accepting' | 'held' | 'released' = 'waiting';
/** The ids of `hold` commands that wait for requests to end. */
const holds: number[] = [];
let sweeper: NodeJS.Timeout | undefined;
let lastReport = JSON.stringify(report());

export function obeySupervisor(): void {
  countRequests();
  process.on('internalMessage', (message: ToApp & { cmd: string }, handle: Handle) => {
    if (message.cmd === cmd) obey(message, handle);
  });
  setInterval(sendReport, reportEveryMs).unref();
  process.on('exit', sendReport);
}

function obey(message: ToApp, handle: Handle): void {
  switch (message.type) {
    case 'port': {
      const listener = listeners.get(message.server);
      // A socket that the supervisor closed while its message was queued does not come.
      if (listener && handle) listener.receive(handle, state === 'accepting');
      else handle?.close();
      return;
    }
    case 'connection': {
      const listener = listeners.get(message.server);
      if (listener) listener.adopt(handle, message);
      else tell(message, handle, () => handle.close());
      return;
    }
    case 'check':
      check(message.path).then(
        (status) => tell({ type: 'done', id: message.id, status }),
        (error: Error) => tell({ type: 'done', id: message.id, error: error.message }),
      );
      return;
    case 'hold':
      holds.push(message.id);
      if (state !== 'released') state = 'held';
      return shed();
    case 'accept':
      state = 'accepting';
      stopShedding();
      break;
    case 'release':
      state = 'released';
      shed();
      break;
    case 'abort':
      for (const { id, stream } of pinned()) if ((message.pin ?? id) === id) stream.destroy();
      sendReport();
      break;
    case 'trial':
      setTrial(message.terms);
      // A candidate gives each connection back after one request, so that it loses no idle one if it dies.
      if (message.terms?.side === 'candidate' && state === 'waiting') {
        state = 'held';
        shed();
      }
      break;
    case 'ping':
      break;
    case 'report':
      sendReport();
  }
  tell({ type: 'done', id: message.id });
}

function sendReport(): void {
  reportLoaded();
  const current = report();
  const text = JSON.stringify(current);
  if (text !== lastReport) tell({ type: 'report', report: current });
  lastReport = text;
}

/** Stops accepting, and gives up each connection as soon as that harms no request. */
function shed(): void {
  for (const listener of listeners.values()) listener.stopAccepting();
  // The next tick is after Node has detached the response, and before it reads the next request.
  watchConnections((connection) =>
    process.nextTick(() => {
      if (state === 'accepting') return;
      connection.leave();
      settle();
    }),
  );
  sweeper ??= setInterval(sweep, sweepEveryMs).unref();
  sweep();
}

function stopShedding(): void {
  watchConnections(undefined);
  clearInterval(sweeper);
  sweeper = undefined;
  endHolds();
}

function sweep(): void {
  withParserSnapshot(() => connections.forEach((connection) => connection.leave()));
  settle();
}

function settle(): void {
  if (holds.length > 0 && !mayRunRequest()) endHolds();
  if (state !== 'released' || connections.size > 0 || !sweeper) return;
  stopShedding();
  sendReport();
  tell({ type: 'drained' });
}

function mayRunRequest(): boolean {
  for (const connection of connections) if (connection.carriesRequests) return true;
  return false;
}

function endHolds(): void {
  for (const id of holds.splice(0)) tell({ type: 'done', id });
}
