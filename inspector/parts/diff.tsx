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
  'not-kept': 'It was pushed without its source.',
  binary: 'It is not text.',
  'too-large': 'It is larger than 1 MiB.',
};
const kinds: Record<string, string> = { '+': 'plus', '-': 'minus', '@': 'gap' };

async function linesOf(source: Source, module: MarkedModule): Promise<Line[]> {
  const textOf = async (artifact: string | undefined): Promise<string> => {
    const found = artifact ? await source.text(artifact) : { text: '' };
    if ('missing' in found) throw new Error(reasons[found.missing]);
    return found.text;
  };
  const [old, text] = await Promise.all([textOf(module.before), textOf(module.after)]);
  if (old === text) {
    return text
      .split('\n')
      .map((line, index) => ({ sign: ' ', text: line, before: index + 1, after: index + 1 }));
  }
  const patch = structuredPatch('', '', old, text, '', '', { context: 8, timeout: 2000 });
  if (!patch) throw new Error('The two texts differ too much to compare.');
  return patch.hunks.flatMap(({ oldStart, newStart, lines }) => [
    ...(newStart > 1 ? [{ sign: '@', text: '…' }] : []),
    ...lines.map((line) => ({
      sign: line[0]!,
      text: line.slice(1),
      before: ' -'.includes(line[0]!) ? oldStart++ : undefined,
      after: ' +'.includes(line[0]!) ? newStart++ : undefined,
    })),
  ]);
}

/** A module's changed lines, or all of it when it has none. */
export function Diff({ module }: { module: MarkedModule }) {
  const { source, live } = useSession();
  const key = `${module.before} ${module.after} ${live.state}`;
  const { value: lines, error } = useLoaded(key, () => linesOf(source, module));
  if (module.mark === 'original') {
    return <Empty title="An original module">Each target has its own copy, which no push replaces.</Empty>;
  }
  if (!lines) return <Empty title={error ? 'The source cannot be shown' : 'Loading…'}>{error}</Empty>;
  const row = ({ sign, text, before, after }: Line) => (
    <div class={`line ${kinds[sign] ?? ''}`}>
      <span>{before}</span>
      <span>{after}</span>
      <span>{sign !== '@' && sign}</span>
      <code>{text}</code>
    </div>
  );
  return <Rows items={lines} rowHeight={20} row={row} />;
}
