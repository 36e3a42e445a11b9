import type { IncomingMessage, ServerResponse } from 'node:http';
import { state } from 'rootswap/hot';
import { greet } from './greeting.js';

// Made once in each process, and handed to every generation.
const visits = state('visits', () => ({ count: 0 }));

export default function app(request: IncomingMessage, response: ServerResponse): void {
  const generation = request.rootswap?.generation;
  const message = greet('world', request.headers['accept-language']);
  const body = { message, generation, pid: process.pid, visits: ++visits.count };
  response.writeHead(200, { 'content-type': 'application/json' }).end(`${JSON.stringify(body)}\n`);
}
