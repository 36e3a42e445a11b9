import { once } from 'node:events';
import net from 'node:net';
import { messageOf, RootswapError } from '../../model/errors.js';

/** One address for a debugger, which leads to the active process. Each process's own inspector has a free port. */
export class DebuggerPort {
  readonly #server = net.createServer((client) => this.#forward(client));
  readonly #clients = new Set<net.Socket>();
  #port: number | undefined;

  async listen({ host, port }: { host: string; port: number }): Promise<void> {
    await once(this.#server.listen(port, host), 'listening').catch((cause: unknown) => {
      const message = `The debugger's port cannot be opened (inspect): ${messageOf(cause)}`;
      throw new RootswapError('listen-failed', 'start', message, { cause });
    });
  }

  /** Ends the sessions with the last process: Node would not exit while one is open. */
  leadTo(port: number | undefined): void {
    if (port === this.#port) return;
    this.#port = port;
    for (const client of this.#clients) client.destroy();
  }

  close(): void {
    this.leadTo(undefined);
    this.#server.close();
  }

  #forward(client: net.Socket): void {
    if (this.#port === undefined) return void client.destroy();
    const inspector = net.connect(this.#port, '127.0.0.1');
    this.#clients.add(client);
    client.on('close', () => this.#clients.delete(client));
    for (const [from, to] of [
      [client, inspector],
      [inspector, client],
    ] as const) {
      from.setNoDelay().pipe(to);
      from.on('error', () => to.destroy());
    }
    client.on('close', () => inspector.destroy());
  }
}
