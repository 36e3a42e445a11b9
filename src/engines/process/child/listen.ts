import net from 'node:net';
import path from 'node:path';
import type { ListenAnswer } from '../messages.js';
import { speaksPlainHttp } from './connection.js';
import { Listener } from './listener.js';
import { reportLoaded } from './loaded.js';
import { ask, tell } from './supervisor.js';
import { warn } from './unsupported.js';

const fs = process.getBuiltinModule('node:fs');

type Arguments = [
  address: string | null,
  port: number,
  type: number,
  backlog?: number,
  fd?: number,
  flags?: number,
];
type Server = net.Server & { _handle: unknown; _listen2(...args: Arguments): void };

let lastServer = 0;

/**
 * Every form of `listen()` ends in `_listen2`, after Node has checked the arguments and looked up the host. Node
 * keeps that name for packages that wrap it.
 */
export function takeOverListen(): void {
  const prototype = net.Server.prototype as Server;
  const original = prototype._listen2;
  prototype._listen2 = function (this: Server, ...args) {
    const [address, port, addressType, backlog, fd, flags = 0] = args;
    if (this._handle || typeof fd === 'number') {
      warn(
        'The app listens on a file descriptor or handle, which cannot be handed over. Give listen() a port or path.',
      );
      return original.apply(this, args);
    }
    const id = ++lastServer;
    const probe = this.listenerCount('connection') === 0;
    const binding = {
      address: port === -1 ? socketPath(address!) : address,
      port,
      addressType,
      flags,
      probe,
    };
    const answer = ask({ type: 'listen', server: id, binding }) as ListenAnswer | undefined;
    if (!answer) return original.apply(this, args);
    if ('errno' in answer) {
      const error = listenError(answer.errno, address, port);
      return process.nextTick(() => this.emit('error', error));
    }
    const listener = new Listener(id, this, answer.address, backlog || 511);
    this._handle = listener;
    original.apply(this, args);
    // A probe for a free port has closed by then.
    setImmediate(() => {
      if (listener.closed) return;
      // First, so that an old copy is a warning of the push that `listening` completes.
      reportLoaded();
      if (!answer.conflict) return tell({ type: 'listening', server: id, movable: speaksPlainHttp(this) });
      this.close();
      const error = listenError(
        -process.getBuiltinModule('node:os').constants.errno.EADDRINUSE,
        address,
        port,
      );
      warn(`The app cannot listen: ${answer.conflict}.`);
      error.message += `: ${answer.conflict}`;
      this.emit('error', error);
    });
  };
}

/** The supervisor has another working directory, and generations reach a shared directory through links. */
function socketPath(name: string): string {
  if (name.startsWith('\0') || process.platform === 'win32') return name;
  const directory = path.dirname(name);
  if (!fs.existsSync(directory)) return path.resolve(name);
  const real = path.join(fs.realpathSync(directory), path.basename(name));
  if (real.startsWith(process.cwd() + path.sep)) {
    warn(
      `The Unix socket ${name} lies in the generation's own directory, so its path changes with every push. ` +
        'Give listen() a path outside the app, or in a --shared directory.',
    );
  }
  return real;
}

/** The error that Node makes, down to its message. */
function listenError(errno: number, host: string | null, port: number): Error {
  const [code, text] = process.getBuiltinModule('node:util').getSystemErrorMap().get(errno) ?? [
    'UNKNOWN',
    'unknown',
  ];
  const address = host ?? '::';
  const error = new Error(`listen ${code}: ${text} ${address}${port > 0 ? `:${port}` : ''}`);
  return Object.assign(error, { code, errno, syscall: 'listen', address }, port ? { port } : {});
}
