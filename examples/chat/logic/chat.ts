import type { IncomingMessage, ServerResponse } from 'node:http';
import { state } from 'rootswap/hot';
import type { WebSocket } from 'ws';
import { format } from './format.js';
import html from './page.html' with { type: 'text' };

// The rooms outlive every generation, so nobody is dropped by a swap.
const rooms = state('rooms', () => new Map<string, Set<WebSocket>>());
const seats = state('seats', () => new WeakMap<WebSocket, { room: string; name: string }>());

export function open(socket: WebSocket, request: IncomingMessage): void {
  const query = new URLSearchParams(request.url?.split('?')[1]);
  const seat = { room: query.get('room') ?? 'lobby', name: query.get('name') ?? 'guest' };
  seats.set(socket, seat);
  rooms.set(seat.room, (rooms.get(seat.room) ?? new Set<WebSocket>()).add(socket));
}

export function message(socket: WebSocket, data: Buffer): void {
  const { room, name } = seats.get(socket)!;
  for (const member of rooms.get(room)!) member.send(format(name, String(data)));
}

export function close(socket: WebSocket): void {
  const { room } = seats.get(socket)!;
  rooms.get(room)!.delete(socket);
  if (rooms.get(room)!.size === 0) rooms.delete(room);
}

export function page(_request: IncomingMessage, response: ServerResponse): void {
  response.writeHead(200, { 'content-type': 'text/html; charset=utf-8' }).end(html);
}
