/**
 * During a trial, stands between a connection of the active process and Node's parser. A request for the candidate
 * leaves with its connection and the bytes read so far, so the candidate has the client's own socket.
 */
import type { Offer } from '../messages.js';
import type { Connection } from './connection.js';

/** A head that is larger or slower than this is left to Node's parser, which has the app's limits. */
const maxHeadBytes = 64 * 1024;
const maxHeadMs = 1000;

/** Puts a fork before the parser. Returns a function that takes it away, or nothing if there can be none. */
export function fork(
  connection: Connection,
  choose: (head: string) => Offer | undefined,
): (() => void) | undefined {
  const { socket } = connection;
  const { parser } = socket;
  if (!connection.movable || !parser || !socket._handle || Object.hasOwn(socket, 'push')) return undefined;
  // Node's parser reads the handle natively, unless it is told to leave that to the socket's `data` events.
  const consumed = parser._consumed;
  if (consumed) parser.unconsume();
  parser._consumed = false;
  const push = socket.push.bind(socket);
  let fresh = connection.bytesReceived === 0;
  let timer: NodeJS.Timeout | undefined;

  const takeHeld = (): Buffer | undefined => {
    const { held } = connection;
    connection.held = undefined;
    clearTimeout(timer);
    timer = undefined;
    return held;
  };
  const pass = (): boolean => {
    const held = takeHeld();
    if (!held || socket.destroyed) return true;
    fresh = false;
    return push(held);
  };

  socket.push = (chunk: Buffer | null, encoding) => {
    if (!Buffer.isBuffer(chunk) || !(connection.held || fresh || connection.betweenRequests)) {
      pass();
      fresh = false;
      return push(chunk, encoding);
    }
    const bytes = (connection.held = connection.held ? Buffer.concat([connection.held, chunk]) : chunk);
    const end = bytes.indexOf('\r\n\r\n');
    if (end === -1) {
      if (bytes.length > maxHeadBytes || !/^\s*([A-Z]|$)/.test(bytes.toString('latin1', 0, 8))) return pass();
      timer ??= setTimeout(pass, maxHeadMs).unref();
      return true;
    }
    const offer = choose(bytes.toString('latin1', 0, end));
    if (!offer) return pass();
    connection.move({ head: takeHeld()!.toString('base64'), offer });
    return true;
  };

  return () => {
    Reflect.deleteProperty(socket, 'push');
    pass();
    // Bytes that wait in the socket must reach the parser before any that it would read by itself.
    if (!consumed || socket.parser !== parser || !socket._handle || socket.readableLength > 0) return;
    parser.consume(socket._handle);
    parser._consumed = true;
  };
}
