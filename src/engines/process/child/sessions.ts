/** A socket.io session spans several requests, and lives only in the process that answered its first. */
import type { IncomingMessage, ServerResponse } from 'node:http';
import { tell } from './supervisor.js';
import { spy } from '../../../model/spy.js';

const isEngineIo = (url: string): boolean => /[?&]EIO=\d/.test(url);

/** The session that a request to `url` continues. */
export function sessionOf(url: string): string | undefined {
  return isEngineIo(url) ? /[?&]sid=([^&\s]+)/.exec(url)?.[1] : undefined;
}

/** If `request` opens a session, tells the supervisor of it before the client hears its id. */
export function claimSession({ url = '' }: IncomingMessage, response: ServerResponse): void {
  if (!isEngineIo(url) || sessionOf(url)) return;
  spy(response, 'end', (body) => {
    const session = /"sid":"([^"]+)"/.exec(String(body))?.[1];
    if (session) tell({ type: 'session', session: encodeURIComponent(session) });
  });
}
