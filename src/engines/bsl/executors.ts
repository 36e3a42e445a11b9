import { spawn } from 'node:child_process';
import { clip, messageOf } from '../../model/errors.js';
import { checkOptions, invalidOption } from '../../model/options.js';
import type { Execute } from './session.js';

const maxReplyBytes = 64 * 1024 * 1024;

/** UTF-8 text, less the byte order mark that 1C likes to write and the line end that printing adds. */
async function readText(stream: AsyncIterable<Uint8Array> | null): Promise<string> {
  const chunks: Uint8Array[] = [];
  let bytes = 0;
  for await (const chunk of stream ?? []) {
    if ((bytes += chunk.length) > maxReplyBytes) throw new Error(`it sent more than ${maxReplyBytes} bytes`);
    chunks.push(chunk);
  }
  return new TextDecoder().decode(Buffer.concat(chunks)).replace(/\r?\n$/, '');
}

/**
 * Runs a command for each instruction. It reads the text on standard input and prints `Результат`, or prints
 * the platform's error on standard error and exits with a status other than 0. A string goes to the shell; a
 * list is a program and its arguments.
 *
 * @example
 * bslEngine({ execute: commandExecutor(['python3', 'bridge.py']) });
 */
export function commandExecutor(command: string | readonly string[]): Execute {
  const [program, ...args]: unknown[] = [command].flat();
  if (typeof program !== 'string' || program.trim() === '' || !args.every((arg) => typeof arg === 'string')) {
    throw invalidOption(
      'An executor command is a string, or a list of a program and its arguments.',
      'start',
    );
  }
  // A group of its own, so that giving up also ends what a shell has started.
  const detached = process.platform !== 'win32';
  return async (text, { signal } = { signal: new AbortController().signal }) => {
    signal.throwIfAborted();
    const child = spawn(program, args, { shell: typeof command === 'string', detached, windowsHide: true });
    const end = (): void => {
      try {
        if (detached && child.pid) process.kill(-child.pid, 'SIGKILL');
        else child.kill('SIGKILL');
      } catch {
        // It has ended by itself.
      }
    };
    signal.addEventListener('abort', end);
    const exit = new Promise<number | string | null>((resolve, reject) => {
      child.once('error', reject).once('close', (code, killer) => resolve(code ?? killer));
    });
    // A command that exits without reading its input tells why in its status.
    child.stdin.on('error', () => {}).end(text);
    const [status, output, errors] = await Promise.all([exit, readText(child.stdout), readText(child.stderr)])
      .catch((error: unknown) => {
        end();
        throw new Error(`the executor command failed: ${messageOf(error)}`);
      })
      .finally(() => signal.removeEventListener('abort', end));
    if (status === 0) return output;
    throw new Error(errors || output || `the executor command ended with ${status}`);
  };
}

export interface UrlExecutorOptions {
  /** Sent with each request. Default: none. */
  headers?: Readonly<Record<string, string>> | undefined;
}

function basicAuthorization({ username, password }: URL): string {
  try {
    return `Basic ${Buffer.from(decodeURIComponent(`${username}:${password}`)).toString('base64')}`;
  } catch {
    throw invalidOption("Write % as %25 in the executor URL's user name and password.", 'start');
  }
}

/**
 * Posts each instruction to a URL as plain text. The body of a 2xx answer is `Результат`; that of any other is
 * the platform's error. A user name and password in the URL are sent as basic authentication.
 *
 * @example
 * bslEngine({ execute: urlExecutor('http://127.0.0.1:8080/base/hs/execute') });
 */
export function urlExecutor(url: string | URL, options: UrlExecutorOptions = {}): Execute {
  checkOptions('urlExecutor', options, ['headers'], 'start');
  if (!URL.canParse(String(url)) || !/^https?:\/\//i.test(String(url))) {
    throw invalidOption('An executor URL must look like http://host/path or https://host/path.', 'start');
  }
  const address = new URL(url);
  const headers = new Headers({ 'content-type': 'text/plain; charset=utf-8' });
  if (address.username || address.password) headers.set('authorization', basicAuthorization(address));
  for (const [name, value] of Object.entries(options.headers ?? {})) headers.set(name, value);
  address.username = address.password = '';

  return async (text, { signal } = { signal: new AbortController().signal }) => {
    let response: Response;
    let body: string;
    try {
      // A redirect would take code and credentials somewhere that nobody chose.
      response = await fetch(address, { method: 'POST', body: text, headers, signal, redirect: 'manual' });
      body = await readText(response.body);
    } catch (error) {
      const cause = (error as Error).cause ?? error;
      const why = messageOf(cause instanceof AggregateError ? cause.errors[0] : cause);
      throw new Error(`no answer from the executor at ${address.origin}: ${clip(why, 300)}`, {
        cause: error,
      });
    }
    if (response.ok) return body;
    throw new Error(`the executor at ${address.origin} answered HTTP ${response.status}\n${body}`);
  };
}
