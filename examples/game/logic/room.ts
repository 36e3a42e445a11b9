import type { WebSocket } from 'ws';

// Change this and save: the rooms that are open play by the new rule, and nobody is dropped.
const pointsPerTap = 1;

interface Player {
  name: string;
  score: number;
}

/** What one version of `Room` hands to the next, which cannot read its private fields. */
interface Saved {
  players: [WebSocket, Player][];
  ticks: number;
}

export class Room {
  readonly #players: Map<WebSocket, Player>;
  #ticks: number;

  constructor({ players, ticks }: Saved = { players: [], ticks: 0 }) {
    this.#players = new Map(players.map(([socket, player]) => [socket, { ...player }]));
    this.#ticks = ticks;
  }

  save(): Saved {
    return { players: [...this.#players], ticks: this.#ticks };
  }

  get empty(): boolean {
    return this.#players.size === 0;
  }

  join(socket: WebSocket, name: string): void {
    this.#players.set(socket, { name, score: 0 });
  }

  leave(socket: WebSocket): void {
    this.#players.delete(socket);
  }

  tap(socket: WebSocket): void {
    this.#players.get(socket)!.score += pointsPerTap;
  }

  tick(): void {
    const board = JSON.stringify({ tick: ++this.#ticks, pointsPerTap, players: [...this.#players.values()] });
    for (const socket of this.#players.keys()) socket.send(board);
  }
}
