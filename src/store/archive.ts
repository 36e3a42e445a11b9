import { createHash, randomBytes } from 'node:crypto';
import fs from 'node:fs/promises';
import path from 'node:path';
import { messageOf, RootswapError } from '../model/errors.js';
import { newer } from './failures.js';
import { invalidOption } from './location.js';
import { migrations } from './sql/format.js';
import { syncDirectory } from './sync.js';

// An archive is the line `rootswap-export <format>`, lines of JSON, and `sha256 <digest of all before>`.
// Its format is that of the store it was made from, so the rootswap that ran the store can import it.
const mark = 'rootswap-export ';
const flushBytes = 1024 * 1024;

/** Writes what `produce` emits. The file appears whole or not at all, private to its owner. */
export async function writeArchive<Item, T>(
  file: string,
  format: number,
  produce: (emit: (item: Item) => Promise<void>) => Promise<T>,
): Promise<T> {
  const failed = (error: unknown): never => {
    const { code } = error as NodeJS.ErrnoException;
    const reason = code === 'ENOSPC' || code === 'EDQUOT' ? 'store-full' : 'invalid-option';
    throw new RootswapError(reason, 'store', `${file} cannot be written: ${messageOf(error)}.`);
  };
  const existing = await fs.stat(file).catch(() => undefined);
  if (existing && !(existing.isFile() && (existing.size === 0 || (await formatOf(file).catch(failed))))) {
    throw invalidOption(`${file} exists and is not an export, so it was left alone.`);
  }
  const part = `${file}.${randomBytes(4).toString('hex')}.part`;
  const handle = await fs.open(part, 'wx', 0o600).catch(failed);
  const hash = createHash('sha256');
  let text = `${mark}${format}\n`;
  const flush = async (): Promise<void> => {
    hash.update(text);
    await handle.writeFile(text).catch(failed);
    text = '';
  };
  try {
    const result = await produce(async (item) => {
      text += `${JSON.stringify(item)}\n`;
      if (text.length >= flushBytes) await flush();
    });
    await flush();
    await handle.writeFile(`sha256 ${hash.digest('hex')}\n`).catch(failed);
    await handle.sync().catch(failed);
    await handle.close().catch(failed);
    await fs.rename(part, file).catch(failed);
    syncDirectory(path.dirname(file));
    return result;
  } finally {
    await handle.close();
    await fs.rm(part, { force: true });
  }
}

/** Yields an archive's lines of JSON, and then fails unless they match its checksum. */
export async function* readArchive(file: string): AsyncGenerator<Buffer> {
  try {
    const found = await formatOf(file);
    if (!found) throw invalidOption(`${file} is not a file made by \`rootswap store export\`.`);
    if (found > migrations.length) throw newer(`The export ${file}`, found, migrations.length);
    const hash = createHash('sha256');
    let count = 0;
    let last: Buffer | undefined;
    for await (const line of linesOf(file)) {
      if (last) hash.update(last);
      if (last && count++ > 0) yield last;
      last = line;
    }
    if (last?.toString('latin1', 0, 100) !== `sha256 ${hash.digest('hex')}\n`) {
      throw damagedArchive(file, 'it is cut short or altered, and does not match its checksum');
    }
  } catch (error) {
    throw error instanceof RootswapError
      ? error
      : invalidOption(`${file} cannot be read: ${messageOf(error)}.`);
  }
}

export function damagedArchive(file: string, why: string): RootswapError {
  return new RootswapError(
    'store-damaged',
    'store',
    `The export ${file} is damaged: ${why}. Nothing was imported.`,
  );
}

/** 0 for a file that is not an archive. */
async function formatOf(file: string): Promise<number> {
  const handle = await fs.open(file);
  try {
    const { buffer } = await handle.read(Buffer.alloc(32), 0, 32, 0);
    const head = buffer.toString('latin1');
    return head.startsWith(mark) ? parseInt(head.slice(mark.length)) || 0 : 0;
  } finally {
    await handle.close();
  }
}

/** Each with its line feed. Node's readline would also break at characters that JSON leaves as they are. */
async function* linesOf(file: string): AsyncGenerator<Buffer> {
  let parts: Buffer[] = [];
  for await (const chunk of (await fs.open(file)).createReadStream() as AsyncIterable<Buffer>) {
    let start = 0;
    for (let end; (end = chunk.indexOf(0x0a, start) + 1) > 0; start = end) {
      yield Buffer.concat([...parts, chunk.subarray(start, end)]);
      parts = [];
    }
    if (start < chunk.length) parts.push(chunk.subarray(start));
  }
  if (parts.length > 0) yield Buffer.concat(parts);
}
