// What a worker says about its run, and whether that counts.
import { randomUUID } from 'node:crypto';
import fs from 'node:fs/promises';
import path from 'node:path';
import { messageOf } from '../model/errors.js';
import type { Run } from './directory.js';
import { quoteLostNumbers } from './numbers.js';

const states = ['accepted', 'running', 'done', 'failed'] as const;
const maxBytes = 16 * 2 ** 20;

export interface Report {
  digest: string;
  pid: number;
  state: (typeof states)[number];
  progress?: unknown;
  result?: unknown;
  message?: unknown;
  /** The first number in the result that would not arrive as the worker wrote it. */
  lost: string | undefined;
}

/** Neither field is set while there is no report. `ignored` says why the one that is there does not count. */
export interface Reading {
  report?: Report;
  ignored?: string;
}

/** Outside the result, a number that would be lost is only for people to read, and stays as text. */
function parse(text: string): Report {
  const mark = randomUUID();
  const marked = quoteLostNumbers(text, mark);
  const report = JSON.parse(marked.replaceAll(mark, '')) as Report | null;
  const result = marked === text ? undefined : JSON.stringify((JSON.parse(marked) as Report).result);
  return { ...report!, lost: result?.match(`${mark}([^"]+)`)?.[1] };
}

function judge(report: Report, { digest }: Run, worker: number | undefined): Reading {
  const { pid } = report;
  if (report.digest !== digest) return { ignored: "it does not name this order's digest" };
  if (!Number.isSafeInteger(pid) || pid < 1) return { ignored: 'its pid is not a whole number above 0' };
  if (worker !== undefined && pid !== worker) return { ignored: `it names process ${pid}, not ${worker}` };
  if (!states.includes(report.state)) return { ignored: `its state is not one of ${states.join(', ')}` };
  return { report };
}

/** `worker` is the process that the first report named, once there has been one. */
export async function readReport(run: Run, worker: number | undefined): Promise<Reading> {
  const file = path.join(run.folder, 'report.json');
  try {
    const stat = await fs.lstat(file);
    if (!stat.isFile()) return { ignored: 'it is not a regular file' };
    if (stat.size > maxBytes) return { ignored: `it takes over ${maxBytes} bytes` };
    // The decoder drops a byte order mark.
    const text = new TextDecoder('utf-8', { fatal: true }).decode(await fs.readFile(file));
    return judge(parse(text), run, worker);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ENOENT') return {};
    // The parser's own message would quote the report, which viewers of the order's progress may not see.
    const unreadable = error instanceof SyntaxError || error instanceof TypeError;
    return { ignored: unreadable ? 'it is not JSON in UTF-8' : `it cannot be read: ${messageOf(error)}` };
  }
}
