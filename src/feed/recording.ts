// A recording is one JSON file: the feed's state, the entries that follow it, and the kept generations' code.
import * as z from '../model/zod.js';
import { RootswapError } from '../model/errors.js';
import type { Entry, ModuleList, SourceText } from './types.js';
import { decodeText, notText } from '../model/text.js';
import { Log } from './log.js';
import { slotOf, type FeedState } from './state.js';

const format = 'rootswap-recording';
const recordingVersion = 1;

export interface Recording {
  title: string;
  log: Log;
  modules: ModuleList[];
  /** By artifact. */
  sources: Record<string, SourceText>;
  /** What it could not be given when it was saved, in sentences. */
  lacks?: string[] | undefined;
}

const list = <Shape extends z.core.$ZodLooseShape>(shape: Shape) => z.array(z.looseObject(shape));
const mark = z.looseObject({ format: z.literal(format), version: z.int() });
const contents = z.object({
  title: z.string(),
  base: z.looseObject({
    at: z.number(),
    definitions: z.record(z.string(), z.string()),
    actors: list({ kind: z.string(), name: z.string() }),
    targets: list({ name: z.string() }),
    orders: list({ id: z.string() }),
    pushes: list({ key: z.string() }),
    traces: list({ generation: z.number() }),
    warnings: list({ at: z.number() }),
  }),
  entries: list({ type: z.string(), at: z.number() }),
  modules: list({ generation: z.number(), modules: list({ name: z.string(), artifact: z.string() }) }),
  sources: z.record(z.string(), z.looseObject({})),
  lacks: z.optional(z.array(z.string())),
});

type Listed<Key extends 'actors' | 'targets'> =
  FeedState[Key] extends Map<string, infer Item> ? Item[] : never;
interface Stored extends Omit<Recording, 'log'> {
  base: Omit<FeedState, 'actors' | 'targets'> & { actors: Listed<'actors'>; targets: Listed<'targets'> };
  entries: Entry[];
}

export function formatRecording({ title, log, modules, sources, lacks }: Recording): string {
  const base = {
    ...log.base,
    actors: [...log.base.actors.values()],
    targets: [...log.base.targets.values()],
  };
  const stored: Stored = { title, base, entries: log.entries, modules, sources, lacks };
  return `${JSON.stringify({ format, version: recordingVersion, ...stored })}\n`;
}

/** `name` is the file's, for errors. */
export function decodeRecording(bytes: Uint8Array, name: string): string {
  const text = decodeText(bytes);
  if (text !== undefined) return text;
  const message = `${notText(name)}. If it was saved so, it is cut short or is not a rootswap recording.`;
  throw new RootswapError('invalid-option', 'start', message);
}

/** `name` is the file's, for errors. */
export function parseRecording(text: string, name: string): Recording {
  const refuse = (why: string): RootswapError =>
    new RootswapError('invalid-option', 'start', `${name} ${why}.`);
  let json: unknown;
  try {
    json = JSON.parse(text.replace(/^\uFEFF/, ''));
  } catch {
    const begun = text.slice(0, 100).includes(format);
    throw refuse(begun ? 'is a recording that was cut short or damaged' : 'is not a rootswap recording');
  }
  const version = mark.safeParse(json).data?.version;
  if (version === undefined) throw refuse('is not a rootswap recording');
  if (version !== recordingVersion) {
    throw refuse(
      `is a recording of version ${version}, and this rootswap reads ${recordingVersion}: upgrade it`,
    );
  }
  const issue = contents.safeParse(json).error?.issues[0];
  if (issue) throw refuse(`is damaged: its ${JSON.stringify(issue.path.join('.'))} is not as expected`);

  const { title, base, entries, modules, sources, lacks } = json as Stored;
  const actors = new Map(base.actors.map((actor) => [slotOf(actor), actor]));
  const targets = new Map(base.targets.map((target) => [target.name, target]));
  const log = new Log({ ...base, actors, targets }, Infinity);
  entries.forEach((entry, index) => {
    try {
      log.add([entry]);
    } catch {
      throw refuse(`is damaged: its entry ${index} cannot be read`);
    }
  });
  return { title, log, modules, sources, lacks };
}
