/** Finds the error behind a candidate's 5xx. The app catches its own errors, so Node never sees them. */
import type { IncomingMessage } from 'node:http';
import type { Server } from 'node:net';
import { expressLayer, watchFastify } from '../../../model/http-failures.js';
import { spy } from '../../../model/spy.js';

const maxLength = 4000;

const ofRequest = new WeakMap<object, string>();
let printed: { text: string; at: number } | undefined;

/** What a framework caught for `request`, or else the last stack trace that the app has printed since `began`. */
export function stackFor(request: IncomingMessage, began: number): string | undefined {
  return ofRequest.get(request) ?? (printed && printed.at >= began ? printed.text : undefined);
}

/** Returns a function that leaves the app as it was. */
export function watchErrors(servers: Server[]): () => void {
  const layers = new Set(servers.flatMap((server) => server.listeners('request')).flatMap(expressLayer));
  const undo = [
    watchFastify(note),
    ...[process.stdout, process.stderr].map((stream) => spy(stream, 'write', notePrinted)),
    ...[...layers].flatMap((layer) => ['handle_error', 'handleError'].map((name) => spy(layer, name, note))),
  ];
  return () => undo.forEach((step) => step());
}

function note(error: unknown, request: unknown): void {
  if (!(error instanceof Error) || !(request instanceof Object) || ofRequest.has(request)) return;
  ofRequest.set(request, String(error.stack ?? error.message).slice(0, maxLength));
}

function notePrinted(chunk: unknown): void {
  if (typeof chunk !== 'string' || !/\n\s+at /.test(chunk)) return;
  printed = { text: chunk.slice(0, maxLength), at: performance.now() };
}
