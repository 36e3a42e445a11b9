import type { IncomingMessage, ServerResponse } from 'node:http';
import { onActivate, state } from 'rootswap/hot';
import type { WebSocket } from 'ws';
import html from './page.html' with { type: 'text' };
import { Room } from './room.js';

const rooms = state('rooms', () => new Map<string, Room>(), {
  revive: (old) => new Map([...old].map(([name, room]) => [name, new Room(room.save())])),
});
// A seat has the room's name, since a `Room` that was kept here would be the old one after a swap.
const seats = state('seats', () => new WeakMap<WebSocket, string>());

// The clock starts here and not in `Room`, because `revive` also makes rooms that are thrown away.
onActivate(() => {
  const timer = setInterval(() => rooms.forEach((room) => room.tick()), 50);
  return () => clearInterval(timer);
});

export function open(socket: WebSocket, request: IncomingMessage): void {
  const query = new URLSearchParams(request.url?.split('?')[1]);
  const name = query.get('room') ?? 'lobby';
  if (!rooms.has(name)) rooms.set(name, new Room());
  rooms.get(name)!.join(socket, query.get('name') ?? 'guest');
  seats.set(socket, name);
}

export function message(socket: WebSocket): void {
  rooms.get(seats.get(socket)!)?.tap(socket);
}

export function close(socket: WebSocket): void {
  const name = seats.get(socket)!;
  rooms.get(name)?.leave(socket);
  if (rooms.get(name)?.empty) rooms.delete(name);
}

export function page(_request: IncomingMessage, response: ServerResponse): void {
  response.writeHead(200, { 'content-type': 'text/html; charset=utf-8' }).end(html);
}
