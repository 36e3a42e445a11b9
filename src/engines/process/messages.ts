/**
 * What the supervisor and the preload in an app's process say to each other. Both come from one installation,
 * so there is no version to negotiate.
 */
import type { AddressInfo } from 'node:net';
import type { TrialSide } from '../../model/trial-side.js';

/** Node gives IPC messages whose `cmd` begins with NODE_ to `internalMessage` listeners, never to `message`. */
export const cmd = 'NODE_ROOTSWAP';
/** Set for the process that the supervisor spawns. The preload deletes it, so the app's children lack it. */
export const linkVariable = 'ROOTSWAP_LINK';
/** The pipe for questions, a line of JSON each way. It blocks, because `listen()` binds before it returns. */
export const questionsFd = 4;

/** Node's own wrapper of a socket. Unlike a `net.Socket` or `net.Server`, it neither reads nor accepts unasked. */
export interface Handle {
  onconnection?: (errno: number, client: Handle) => void;
  listen(backlog: number): number;
  getsockname?(out: object): number;
  readStop(): number;
  unref(): void;
  close(): void;
}

/** What `server.address()` gives: a Unix socket is its path. */
export type Address = AddressInfo | string;

/** The arguments of `listen()`, once Node has checked them and looked up the host. */
export interface Binding {
  /** An IP address, the absolute path of a Unix socket, or null for every interface. */
  address: string | null;
  /** -1 for a Unix socket. */
  port: number;
  addressType: number;
  flags: number;
  /** The server has no connection listener, so it only looks for a free port. */
  probe: boolean;
}

export type Question =
  | { type: 'listen'; server: number; binding: Binding }
  | { type: 'close'; server: number }
  | { type: 'alive' };

export type ListenAnswer =
  | { errno: number }
  /** With `conflict`, only another generation is in the way: a probe may pass, but a server that stays cannot. */
  | { address: Address; conflict?: string };

/** A running request, or a connection that cannot move. */
export interface ConnectionPin {
  /** Unique within one process. */
  id: number;
  /** Such as `GET /report` or `WebSocket /chat`. It leaves out the query, which may hold secrets. */
  label: string;
  ageMs: number;
}

export interface AppReport {
  /** Requests begun since the process started. */
  calls: number;
  /** Requests answered with a status of 500 or more. */
  errors: number;
  /** How many pins there are; `pins` lists only the oldest hundred. */
  pinned: number;
  pins: ConnectionPin[];
}

/** What keeps a session on one side of a trial. A header's name is in lower case. */
export type KeyRule = { from: 'address' } | { from: 'cookie' | 'header'; name: string };

export interface TrialTerms {
  /** The side of the process that is told. */
  side: TrialSide;
  share: number;
  salt: string;
  secret: string;
  slowMs: number | null;
  key: KeyRule | undefined;
}

/** Why a request should go to the candidate: it carries the secret, or it or its key falls in the share. */
export interface Offer {
  forced?: true;
  key?: string;
  /** The socket.io session that it continues. Only the process that opened that session admits it. */
  session?: string;
}

/** What goes with a connection from one process to another. */
export interface Luggage {
  /** The connection has carried a request. */
  used: boolean;
  /** In base64, what has been read of the next request. Whoever gets this serves that request. */
  head?: string | undefined;
  offer?: Offer | undefined;
}

/** A request in a trial that has ended, or, without `ms`, that is overdue and will be told of again. */
export interface Outcome {
  /** Unique within one process. */
  id: number;
  key: string | undefined;
  ms?: number;
  /** Such as `GET /cart answered 500`. */
  failure?: string;
  /** The error behind the failure, as the app would print it. */
  stack?: string | undefined;
}

export type Command =
  | { type: 'accept' | 'hold' | 'release' | 'report' | 'ping' }
  | { type: 'trial'; terms: TrialTerms | undefined }
  | { type: 'abort'; pin?: number | undefined }
  | { type: 'check'; path: string };

export type ToApp =
  /** Answered by `done` with the same id. */
  | (Command & { id: number })
  /** Comes with the listening socket. */
  | { type: 'port'; server: number }
  /** Comes with a connection. */
  | ({ type: 'connection'; server: number } & Luggage);

export type FromApp =
  | { type: 'done'; id: number; status?: number | undefined; error?: string }
  /** The server outlived its `listening` callback, so it is no probe. Only `movable` ones share requests. */
  | { type: 'listening'; server: number; movable: boolean }
  | ({ type: 'connection'; server: number } & Luggage)
  /** The candidate has opened a socket.io session. */
  | { type: 'session'; session: string }
  | { type: 'outcomes'; outcomes: Outcome[] }
  | { type: 'report'; report: AppReport }
  | { type: 'warning'; message: string }
  /** Files that `require` has loaded since the last such message, packages apart. */
  | { type: 'loaded'; files: string[] }
  /** The app has started its first worker thread or child. */
  | { type: 'spawned'; inspectorPort: number }
  | { type: 'drained' };
