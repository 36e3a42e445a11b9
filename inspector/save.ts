import type { Log } from '../src/feed/log.js';
import { formatRecording, type Recording } from '../src/feed/recording.js';
import type { ModuleList, SourceText } from '../src/feed/types.js';
import type { Notice } from './notices.js';
import type { Session } from './session.js';
import type { Source } from './source.js';
import { someOf, timeOf } from './words.js';

const requestsAtOnce = 8;

/** The paused copy, with what came since. Undefined if the feed has dropped entries between the two. */
function joined(paused: Log, present: Log): Log | undefined {
  const last = present.entries.indexOf(paused.entries.at(-1)!);
  if (last < 0 && paused.entries.length > 0) return undefined;
  const log = paused.freeze();
  log.add(present.entries.slice(last + 1));
  return log;
}

/** The code of the generations that the log ends with, and those of them that could not be had in full. */
async function codeOf(
  source: Source,
  log: Log,
): Promise<Pick<Recording, 'modules' | 'sources'> & { unread: string[] }> {
  const modules: ModuleList[] = [];
  const sources: Record<string, SourceText> = {};
  const unread: string[] = [];
  for (const { generation } of log.head.summary?.generations ?? []) {
    try {
      const list = await source.modules(generation);
      if (!list) throw new Error('It was released.');
      modules.push(list);
      const artifacts = list.modules.map(({ artifact }) => artifact).filter((artifact) => !sources[artifact]);
      const take = async (artifact: string) => (sources[artifact] = await source.text(artifact));
      while (artifacts.length > 0) await Promise.all(artifacts.splice(0, requestsAtOnce).map(take));
    } catch {
      unread.push(String(generation));
    }
  }
  return { modules, sources, unread };
}

/** Downloads the whole log, wherever time travel stands. The notice and the file both say what it lacks. */
export async function saveRecording({ source, recording, live, paused }: Session): Promise<Notice> {
  const whole = paused ? joined(paused.log, source.log) : source.log.freeze();
  const log = whole ?? paused!.log;
  const end = `It ends at ${timeOf(log.head.at, 0)}`;
  const lacks = [...(source.lacks ?? [])];
  if (!whole) lacks.push(`${end}, where the page was paused. Go live and save again for what came since.`);
  else if (!recording && live.state !== 'live')
    lacks.push(`${end}, when the orchestrator went out of reach.`);
  const { modules, sources, unread } = await codeOf(source, log);
  if (unread.length > 0 && !source.lacks) {
    lacks.push(`It lacks the source of generation${unread.length > 1 ? 's' : ''} ${someOf(unread, 10)}.`);
  }

  const title = source.title ?? 'recording';
  const incomplete = lacks.length > 0;
  const text = formatRecording({ title, log, modules, sources, ...(incomplete && { lacks }) });
  const href = URL.createObjectURL(new Blob([text], { type: 'application/json' }));
  const time = new Date().toISOString().slice(0, 19).replaceAll(':', '');
  const download = `${title}-${time}.rootswap.json`;
  Object.assign(document.createElement('a'), { href, download }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  return { tone: incomplete ? 'warn' : 'good', text: [`Saved ${download}.`, ...lacks].join(' ') };
}
