import { structuredPatch } from 'diff';
import type { MarkedModule } from '../modules.js';
import { useSession } from '../session.js';
import type { Source } from '../source.js';
import { Empty } from './basics.js';
import { useLoaded } from './hooks.js';
import { Rows } from './rows.js';

interface Line {
  sign: string;
  text: string;
  before?: number | undefined;
  after?: number | undefined;
}

const reasons = {
  released: 'Its artifact has been released.',
  'not-recorded': 'The recording does not hold it.',
  'not-kept': 'It was pushed without its source.',
  binary: 'It is not text.',
  'too-large': 'It is larger than 1 MiB.',
};
const kinds: Record<string, string> = { '+': 'plus', '-': 'minus', '@': 'gap' };

const lineEnds = { CRLF: /\r\n/, LF: /(?<!\r)\n/, CR: /\r(?!\n)/ };
const lineEndsOf = (text: string): string =>
  Object.entries(lineEnds)
    .flatMap(([name, pattern]) => (pattern.test(text) ? [name] : []))
    .join(' and ');
const hasMark = (text: string): boolean => text.startsWith('\uFEFF');
const plain = (text: string): string => text.replace(/^\uFEFF/, '').replace(/\r\n?/g, '\n');

/** The changes that no line shows. */
function remarksOn(old: string, text: string): string[] {
  if (old === text)
    return ['Its text is the same. What it was built to, or what its imports lead to, has changed.'];
  const [before, after] = [lineEndsOf(old), lineEndsOf(text)];
  const remarks = [];
  if (before && after && before !== after) remarks.push(`Its line ends changed from ${before} to ${after}.`);
  if (hasMark(old) !== hasMark(text))
    remarks.push(`A byte order mark was ${hasMark(text) ? 'added' : 'removed'}.`);
  if (plain(old) !== plain(text)) return remarks;
  return [...(remarks.length > 0 ? remarks : ['Some of its line ends changed.']), 'Nothing else did.'];
}

const unseen = /[\s\p{Cf}]/gu;
const standIns: Record<string, string> = { ' ': '·', '\t': '→' };

/** A removed and an added line that would look alike show their white space. */
function revealTwins(lines: Line[]): Line[] {
  const looks = (sign: string) =>
    new Set(lines.filter((line) => line.sign === sign).map(({ text }) => text.replace(unseen, '')));
  const others: Record<string, Set<string>> = { '+': looks('-'), '-': looks('+') };
  const reveal = (char: string): string =>
    standIns[char] ?? `‹U+${char.codePointAt(0)!.toString(16).toUpperCase().padStart(4, '0')}›`;
  return lines.map((line) =>
    others[line.sign]?.has(line.text.replace(unseen, ''))
      ? { ...line, text: line.text.replace(unseen, reveal) }
      : line,
  );
}

function linesOf(old: string, text: string): Line[] {
  if (old === text) {
    return text
      .split('\n')
      .map((line, index) => ({ sign: ' ', text: line, before: index + 1, after: index + 1 }));
  }
  const patch = structuredPatch('', '', old, text, '', '', { context: 8, timeout: 2000 });
  if (!patch) throw new Error('The two texts differ too much to compare.');
  const lines = patch.hunks.flatMap(({ oldStart, newStart, lines }) => [
    ...(newStart > 1 ? [{ sign: '@', text: '…' }] : []),
    ...lines.map((line) => ({
      sign: line[0]!,
      text: line.slice(1),
      before: ' -'.includes(line[0]!) ? oldStart++ : undefined,
      after: ' +'.includes(line[0]!) ? newStart++ : undefined,
    })),
  ]);
  return revealTwins(lines);
}

async function compare(source: Source, module: MarkedModule): Promise<{ lines: Line[]; remarks: string[] }> {
  const textOf = async (artifact: string | undefined): Promise<string> => {
    const found = artifact ? await source.text(artifact) : { text: '' };
    if ('missing' in found) throw new Error(reasons[found.missing]);
    return found.text;
  };
  const [old, text] = await Promise.all([textOf(module.before), textOf(module.after)]);
  return {
    lines: linesOf(plain(old), plain(text)),
    remarks: module.mark === 'changed' ? remarksOn(old, text) : [],
  };
}

/** A module's changed lines, or all of it when it has none. */
export function Diff({ module }: { module: MarkedModule }) {
  const { source, live } = useSession();
  const key = `${module.mark} ${module.before} ${module.after} ${live.state}`;
  const { value, error } = useLoaded(key, () => compare(source, module));
  if (module.mark === 'original') {
    return <Empty title="An original module">Each target has its own copy, which no push replaces.</Empty>;
  }
  if (!value) return <Empty title={error ? 'The source cannot be shown' : 'Loading…'}>{error}</Empty>;
  const row = ({ sign, text, before, after }: Line) => (
    <div class={`line ${kinds[sign] ?? ''}`}>
      <span>{before}</span>
      <span>{after}</span>
      <span>{sign !== '@' && sign}</span>
      <code>{text}</code>
    </div>
  );
  const changed = value.lines.findIndex(({ sign }) => sign === '+' || sign === '-');
  return (
    <>
      {value.remarks.length > 0 && <p class="remark">{value.remarks.join(' ')}</p>}
      <Rows items={value.lines} rowHeight={20} reveal={changed} row={row} />
    </>
  );
}
