import { isUtf8 } from 'node:buffer';
import { spawn } from 'node:child_process';
import http from 'node:http';
import https from 'node:https';
import { clip, messageOf } from '../../model/errors.js';
import { checkOptions, invalidOption } from '../../model/options.js';
import { decodeLossy } from '../../model/text.js';
import type { Execute } from './session.js';

const maxReplyBytes = 64 * 1024 * 1024;

async function readBytes(stream: AsyncIterable<Uint8Array>): Promise<Buffer> {
  const chunks: Uint8Array[] = [];
  let bytes = 0;
  for await (const chunk of stream) {
    if ((bytes += chunk.length) > maxReplyBytes) throw new Error(`it sent more than ${maxReplyBytes} bytes`);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

/** UTF-8 text, less the byte order mark that 1C likes to write and the line end that printing adds. */
const textOf = (bytes: Buffer): string => decodeLossy(bytes).replace(/\r?\n$/, '');

/** Receipts are ASCII but for a call's value, so one in a Windows code page would pass with that garbled. */
function resultOf(bytes: Buffer): string {
  if (!isUtf8(bytes)) throw new Error("the executor's answer is not UTF-8");
  return textOf(bytes);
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
        // The child process has exited already.
      }
    };
    signal.addEventListener('abort', end);
    const exit = new Promise<number | string | null>((resolve, reject) => {
      child.once('error', reject).once('close', (code, killer) => resolve(code ?? killer));
    });
    // A command that exits without reading its input tells why in its status.
    child.stdin.on('error', () => {}).end(text);
    const [status, output, errors] = await Promise.all([
      exit,
      readBytes(child.stdout),
      readBytes(child.stderr),
    ])
      .catch((error: unknown) => {
        end();
        throw new Error(`the executor command failed: ${messageOf(error)}`);
      })
      .finally(() => signal.removeEventListener('abort', end));
    if (status === 0) return resultOf(output);
    throw new Error(textOf(errors) || textOf(output) || `the executor command ended with ${status}`);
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
  for (const [name, value] of Object.entries(options.headers ?? {})) {
    try {
      headers.set(name, value);
    } catch {
      // The value may be a secret.
      throw invalidOption(`The header ${JSON.stringify(clip(name, 80))} cannot be sent over HTTP.`, 'start');
    }
  }
  address.username = address.password = '';
  // Not `fetch`, which gives up after five minutes of silence whatever `callTimeoutMs` allows. Nor do these follow
  // a redirect, which would take code and credentials somewhere that nobody chose.
  const { request } = address.protocol === 'https:' ? https : http;

  return async (text, { signal } = { signal: new AbortController().signal }) => {
    let response: http.IncomingMessage;
    let body: Buffer;
    try {
      response = await new Promise((resolve, reject) => {
        request(address, { method: 'POST', headers: Object.fromEntries(headers), signal }, resolve)
          .on('error', reject)
          .end(text);
      });
      body = await readBytes(response);
    } catch (error) {
      const why = messageOf(error instanceof AggregateError ? error.errors[0] : error);
      throw new Error(`no answer from the executor at ${address.origin}: ${clip(why, 300)}`, {
        cause: error,
      });
    }
    const status = response.statusCode!;
    if (status >= 200 && status < 300) return resultOf(body);
    throw new Error(`the executor at ${address.origin} answered HTTP ${status}\n${textOf(body)}`);
  };
}
