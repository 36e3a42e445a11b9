import type { ChildProcess } from 'node:child_process';
import type { AddressInfo } from 'node:net';
import { constants } from 'node:os';
import { fileURLToPath } from 'node:url';
import { addressOf, bind } from './bind.js';
import { AppLink, type LinkHandlers, type PortTable } from './link.js';
import { linkVariable, type Binding, type ListenAnswer } from './messages.js';
import { Port, type PortUser } from './port.js';

export type { AppLink };

/**
 * How to spawn a process that `Ports.attach` can take. `execArgv` goes before any other Node flag.
 *
 * @example
 * const { execArgv, stdio, env } = linkSpawnOptions();
 * spawn(process.execPath, [...execArgv, entry], { stdio: ['ignore', 'pipe', 'pipe', ...stdio], env: { ...process.env, ...env } });
 */
export function linkSpawnOptions(): {
  execArgv: string[];
  stdio: ['ipc', 'pipe'];
  env: Record<string, string>;
} {
  // --import would send a CommonJS entry through the ES module loader, which changes its timing.
  const flag = `--require=${fileURLToPath(new URL('./child/preload.js', import.meta.url))}`;
  return { execArgv: [flag], stdio: ['ipc', 'pipe'], env: { [linkVariable]: flag } };
}

const inUse = { errno: -constants.errno.EADDRINUSE };
const ipv6Only = 1;

/** Every port of an app. The supervisor binds them and keeps them open, but never accepts or reads. */
export class Ports {
  readonly #ports = new Set<Port>();
  readonly #links = new Set<AppLink>();
  readonly #unusedMs: number;

  /** A port that no process has is closed after `unusedMs` (5000), since the new generation may open it late. */
  constructor({ unusedMs = 5000 }: { unusedMs?: number } = {}) {
    this.#unusedMs = unusedMs;
  }

  /** Call it in the tick that spawned `child`. The process gets no connection before `accept()`. */
  attach(child: ChildProcess, handlers: LinkHandlers = {}): AppLink {
    const table: PortTable = {
      open: (binding, owner) => this.#open(binding, owner),
      leave: (port, user) => this.#leave(port, user),
      ended: () => {
        this.#links.delete(link);
        for (const port of this.#live()) port.restoreFile();
      },
    };
    const link = new AppLink(child, table, handlers);
    this.#links.add(link);
    return link;
  }

  close(): void {
    for (const port of this.#live()) port.close();
  }

  #live(): Port[] {
    for (const port of this.#ports) if (port.closed) this.#ports.delete(port);
    return [...this.#ports];
  }

  #open(binding: Binding, owner: object): { answer: ListenAnswer; port?: Port } {
    for (const port of this.#live()) port.restoreFile();
    const ports = this.#live();
    const held = ports.find((port) => !port.usedBy(owner) && satisfies(port, binding));
    if (held) {
      clearTimeout(held.unusedTimer);
      return { answer: { address: held.address }, port: held };
    }
    const rivals = ports.filter((port) => overlaps(port, binding));
    if (rivals.some((port) => port.usedBy(owner))) return { answer: inUse };
    const rival = rivals.find((port) => port.users.size > 0)?.address as AddressInfo | undefined;
    if (rival) {
      const conflict =
        `the running generation has port ${rival.port} on ${rival.address}. ` +
        'Restart the supervisor to change the address of a port';
      return { answer: { address: { ...rival, address: binding.address ?? rival.address }, conflict } };
    }
    for (const port of rivals) port.close();
    const handle = bind(binding);
    if (typeof handle === 'number') return { answer: { errno: handle } };
    const port = new Port(handle, binding, binding.port === -1 ? binding.address! : addressOf(handle));
    this.#ports.add(port);
    return { answer: { address: port.address }, port };
  }

  #leave(port: Port, user: PortUser): void {
    port.users.delete(user);
    if (port.users.size > 0 || port.closed) return;
    if (!port.served) return port.close();
    port.unusedTimer = setTimeout(() => {
      // While no process is active, the app is being restarted and its connections wait.
      if ([...this.#links].some((link) => link.active)) port.close();
      else port.unusedTimer?.refresh();
    }, this.#unusedMs).unref();
  }
}

/** Port 0 means the port that an earlier process was given for it, so that a swap keeps the address. */
function satisfies({ binding: held, address }: Port, wanted: Binding): boolean {
  if (typeof address === 'string') return address === wanted.address;
  const sameHost = held.address === wanted.address || address.address === (wanted.address ?? '::');
  if (!sameHost || (held.flags & ipv6Only) !== (wanted.flags & ipv6Only)) return false;
  return wanted.port === 0 ? held.port === 0 && held.probe === wanted.probe : address.port === wanted.port;
}

/** The kernel lets sockets share an address until one of them listens, so it cannot be asked. */
function overlaps({ binding: held, address }: Port, wanted: Binding): boolean {
  if (typeof address === 'string') return address === wanted.address;
  if (address.port !== wanted.port) return false;
  const covers = (host: string, flags: number, other: string) =>
    host === other ||
    (host === '0.0.0.0' && !other.includes(':')) ||
    (host === '::' && (other.includes(':') || !(flags & ipv6Only)));
  const host = wanted.address ?? '::';
  return covers(address.address, held.flags, host) || covers(host, wanted.flags, address.address);
}
