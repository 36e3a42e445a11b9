// What a process printed last, as the reason for its failure.
import { pathToFileURL } from 'node:url';
import { stripVTControlCharacters } from 'node:util';
import type { ErrorCode, FailureDetails, SourceLocation } from '../../model/errors.js';

const keptBytes = 16 * 1024;

/** Lines that Node prints around every error, and that would crowd out the error itself. */
const noise =
  /^\s+at (.* \()?node:|^Node\.js v\d|^Debugger (listening|attached)|^For help, see: https:\/\/nodejs/;

const endOf = (text: string, length: number): string =>
  text.length <= length ? text : `…${text.slice(1 - length)}`;

export class LastWords {
  readonly #kept = { stdout: Buffer.alloc(0), stderr: Buffer.alloc(0) };
  readonly #directory: string;

  constructor(directory: string) {
    this.#directory = directory;
  }

  add(stream: 'stdout' | 'stderr', chunk: Buffer): void {
    this.#kept[stream] = Buffer.concat([this.#kept[stream], chunk.subarray(-keptBytes)]).subarray(-keptBytes);
  }

  /** Standard output counts too, since loggers such as pino write errors there. */
  text(): string {
    const [errors, output] = [endOf(this.#read('stderr'), 2600), endOf(this.#read('stdout'), 900)];
    return [errors, output && `Its last output:\n${output}`].filter(Boolean).join('\n');
  }

  /** The kind of failure, and the first place in the app's own files that its last stack trace names. */
  cause(): { code: ErrorCode } & FailureDetails {
    const text = this.#read('stderr', '\0');
    const code = /\b(ERR_)?MODULE_NOT_FOUND\b/.test(text) ? 'link-failed' : 'evaluation-failed';
    const trace = text.match(/(^\s+at .*\n?)+/gm)?.at(-1) ?? '';
    const own = /\0(?!(?:.*\/)?node_modules\/)([^\n\0]+?):(\d+)(?::(\d+))?(?:\)| \{|\) \{)?$/m;
    // Node names the place of a syntax error above its message, and in no frame.
    const [, file, line, column = 1] = own.exec(trace) ?? own.exec(text) ?? [];
    if (file === undefined) return { code };
    return { code, module: file, location: { file, line: Number(line), column: Number(column) } };
  }

  /** Node ends its report of an uncaught error with its version. */
  get endsInCrash(): boolean {
    return /\nNode\.js v\S+\s*$/.test(this.#kept.stderr.toString());
  }

  /** The heading and place of the last stack trace, if there is one. */
  error(): { message: string; location: SourceLocation | undefined } | undefined {
    const above =
      this.#read('stderr')
        .split(/(?:\n +at .*)+/)
        .at(-2) ?? '';
    const lines = above.split('\n').filter((line) => line.trim());
    const heading = lines.findLast((line) => /(Error|Exception)\b.*:/.test(line)) ?? lines.at(-1);
    return heading ? { message: heading.trim().slice(0, 300), location: this.cause().location } : undefined;
  }

  /** With the generation's directory, which means nothing to whoever pushed, replaced by `root`. */
  #read(stream: 'stdout' | 'stderr', root = ''): string {
    return stripVTControlCharacters(this.#kept[stream].toString())
      .replaceAll(`${pathToFileURL(this.#directory).href}/`, root)
      .replaceAll(`${this.#directory}/`, root)
      .split(/\r?\n/)
      .filter((line) => !noise.test(line))
      .join('\n')
      .trim();
  }
}
