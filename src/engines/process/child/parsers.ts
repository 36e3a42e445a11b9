/** Whether Node's HTTP parser holds part of a request. Only the list behind `headersTimeout` knows. */
import type { Server, Socket } from 'node:net';

interface ParserList {
  active(): object[];
  expired(...limitsMs: number[]): { socket?: Socket | null }[];
}

const spared = new WeakSet<Socket>();
const sparing = new WeakSet<ParserList>();

let snapshot: Map<Server, Set<object> | undefined> | undefined;

/** Undefined if the server keeps no list. A connection that has sent nothing yet also counts as parsing. */
export function isParsing(server: Server, parser: object): boolean | undefined {
  if (snapshot?.has(server)) return snapshot.get(server)?.has(parser);
  const list = listOf(server);
  const parsers = list && new Set(list.active());
  snapshot?.set(server, parsers);
  return parsers?.has(parser);
}

/** Reads each server's list only once during `work`, which goes over many connections and parses nothing. */
export function withParserSnapshot<T>(work: () => T): T {
  snapshot = new Map();
  try {
    return work();
  } finally {
    snapshot = undefined;
  }
}

/** Exempts `socket` from `headersTimeout` until its first byte. */
export function spareWhileSilent(server: Server, socket: Socket): void {
  spared.add(socket);
  const list = listOf(server);
  if (!list || sparing.has(list)) return;
  sparing.add(list);
  const expired = list.expired.bind(list);
  list.expired = (...limitsMs) =>
    expired(...limitsMs).filter(({ socket }) => !(socket && spared.has(socket) && socket.bytesRead === 0));
}

function listOf(server: Server): ParserList | undefined {
  const key = Object.getOwnPropertySymbols(server).find(
    (key) => key.description === 'http.server.connections',
  );
  return key && (server as unknown as Record<symbol, ParserList | undefined>)[key];
}
