/** Ways to listen that a swap cannot carry over. */
import type { ChildProcess } from 'node:child_process';
import type { Socket } from 'node:dgram';
import { subscribe } from 'node:diagnostics_channel';
import { tell } from './supervisor.js';

export function warn(message: string): void {
  tell({ type: 'warning', message });
}

/** Requests in cluster workers are out of sight, so a swap would cut them off without a word. */
export function refuseCluster(): void {
  // A worker's listen() asks this process for the socket, under either scheduling policy.
  const onMessage = (message: { cmd: string; act?: string; addressType?: unknown }): void => {
    if (message.cmd !== 'NODE_CLUSTER' || message.act !== 'queryServer') return;
    if (String(message.addressType).startsWith('udp')) return;
    console.error(
      'rootswap: the app listens in workers of node:cluster, whose connections cannot be drained or moved. ' +
        'Start it as one process, and use --instances to run several.',
    );
    process.exit(1);
  };
  subscribe('child_process', (started) => {
    (started as { process: ChildProcess }).process.on('internalMessage', onMessage);
  });
}

export function warnOfUdp(): void {
  subscribe('udp.socket', (message) => {
    const { socket } = message as { socket: Socket };
    const bind = socket.bind;
    socket.bind = (...args: unknown[]) => {
      const [first] = args;
      const port = Number(typeof first === 'object' ? (first as { port?: number } | null)?.port : first);
      if (port > 0) {
        warn(
          `The app binds UDP port ${port}, which cannot be handed over. The next generation starts while ` +
            'this one runs, so it gets EADDRINUSE unless the socket is made with reuseAddr.',
        );
      }
      return Reflect.apply(bind, socket, args);
    };
  });
}

/** The supervisor then looks for ports that a worker thread or child has opened. */
export function reportFirstSpawn(): void {
  let told = false;
  const onSpawn = () => {
    if (told) return;
    told = true;
    const url = process.features.inspector ? process.getBuiltinModule('node:inspector').url() : undefined;
    tell({ type: 'spawned', inspectorPort: url ? Number(new URL(url).port) : 0 });
  };
  for (const channel of ['worker_threads', 'child_process']) subscribe(channel, onSpawn);
}
