const MiB = 1024 * 1024;

export interface Limits {
  /** One WebSocket frame. Larger messages travel in parts. Default 8 MiB. */
  frameBytes: number;
  /** One source file. Default 32 MiB. */
  moduleBytes: number;
  /** Modules in one bundle. Default 20,000. */
  bundleModules: number;
  /** Nesting of JSON in a message, call arguments and results included. Default 128. */
  jsonDepth: number;
  /** Connections that have not yet proved a token. Default 8,192. */
  pendingHandshakes: number;
  /** Time to prove a token. Default 5,000, and never more than half the lease. */
  handshakeMs: number;
  /** Pushes waiting in one registry. Default 100. */
  queuedPushes: number;
  /** Bytes waiting for one reader, beyond which new calls wait and a reader that has stopped is cut off. Default 64 MiB. */
  bufferedBytes: number;
  /** Artifacts that one client has uploaded and not yet pushed. Default 1 GiB. */
  uploadBytes: number;
  /** Unanswered requests of one client. Default 1,024. */
  pendingRequests: number;
  /** A call's result, as JSON. Default 16 MiB. */
  callBytes: number;
  /** An order's arguments, checkpoint or result, each as JSON. Default 1 MiB. */
  orderBytes: number;
  /** Orders of one registry that have not ended. Default 1,000. */
  openOrders: number;
  /** Ended orders that one registry remembers. Default 10,000. */
  endedOrders: number;
}

export const defaultLimits: Readonly<Limits> = {
  frameBytes: 8 * MiB,
  moduleBytes: 32 * MiB,
  bundleModules: 20_000,
  jsonDepth: 128,
  pendingHandshakes: 8192,
  handshakeMs: 5000,
  queuedPushes: 100,
  bufferedBytes: 64 * MiB,
  uploadBytes: 1024 * MiB,
  pendingRequests: 1024,
  callBytes: 16 * MiB,
  orderBytes: MiB,
  openOrders: 1000,
  endedOrders: 10_000,
};

/** An artifact holds a module's code, source map and source; a message holds one artifact or a manifest. */
export function messageBytes(limits: Limits): number {
  // An older orchestrator states no `callBytes`.
  const { moduleBytes, frameBytes, bundleModules, orderBytes, callBytes = 0 } = limits;
  return Math.max(moduleBytes * 5, frameBytes * 2, bundleModules * 2048, orderBytes * 5, callBytes * 2);
}
