/** Whether Node's HTTP parser holds part of a request. Only the list behind `headersTimeout` knows. */
import type { Server } from 'node:net';

type WithList = Record<symbol, { active(): object[] } | undefined>;

let snapshot: Map<Server, Set<object> | undefined> | undefined;

/** Undefined if the server keeps no list. A connection that has sent nothing yet also counts as parsing. */
export function isParsing(server: Server, parser: object): boolean | undefined {
  if (snapshot?.has(server)) return snapshot.get(server)?.has(parser);
  const key = Object.getOwnPropertySymbols(server).find(
    (key) => key.description === 'http.server.connections',
  );
  const list = key && (server as unknown as WithList)[key];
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
