import { useState } from 'preact/hooks';
import type { Entry } from '../../src/feed/types.js';
import { lineOf } from '../entries.js';
import { stepFilter, targetsOf } from '../filter.js';
import { Empty, Panel, Search } from '../parts/basics.js';
import { useNarrow } from '../parts/hooks.js';
import { Rows } from '../parts/rows.js';
import { useSession } from '../session.js';
import { instantOf, timeOf } from '../words.js';

const maxShownChars = 20_000;

function toneOf(entry: Entry): string {
  if (entry.type === 'rootswap.push') return entry.push.failure ? 'bad' : 'good';
  if (entry.type === '@xstate.snapshot')
    return entry.event.reason ? 'bad' : entry.event.warning ? 'warn' : '';
  return entry.type === 'rootswap.warning' || entry.type === 'rootswap.note' ? 'warn' : '';
}

function jsonOf(entry: Entry): string {
  const text = JSON.stringify({ ...entry, definition: undefined }, null, 2);
  return text.length > maxShownChars
    ? `${text.slice(0, maxShownChars)}\n… and ${text.length - maxShownChars} more characters, which a recording holds`
    : text;
}

function PushFilter() {
  const session = useSession();
  const { route } = session;
  const { pushes, summary } = session.log.head;
  const labels = new Map<string, string>([['', 'All pushes']]);
  if (summary?.candidate)
    labels.set(summary.candidate.key, `Generation ${summary.candidate.generation}, under way`);
  for (const { key, generation, outcome } of pushes) {
    labels.set(key, `${generation === null ? 'No generation' : `Generation ${generation}`}, ${outcome}`);
  }
  if (route.push && !labels.has(route.push)) labels.set(route.push, `Unknown push ${route.push}`);
  return (
    <select
      aria-label="Filter by push"
      value={route.push ?? ''}
      onChange={({ currentTarget }) => session.go({ ...route, push: currentTarget.value })}
    >
      {[...labels].map(([key, label]) => (
        <option key={key} value={key}>
          {label}
        </option>
      ))}
    </select>
  );
}

export function Events() {
  const session = useSession();
  const { log, index, route } = session;
  const [search, setSearch] = useState('');
  const narrow = useNarrow();
  const wanted = search.trim().toLowerCase();
  const matches = (entry: Entry): boolean =>
    !wanted ||
    [...Object.values(lineOf(entry)), ...targetsOf(entry)].join(' ').toLowerCase().includes(wanted);
  const places: number[] = [];
  const isStep = stepFilter(log, route);
  log.entries.forEach((entry, place) => isStep(entry, place) && matches(entry) && places.push(place));
  const current = places.findLastIndex((place) => place <= index);
  const shown = log.entries[places[current] ?? -1];

  const row = (place: number) => {
    const entry = log.entries[place]!;
    const { actor, event, result } = lineOf(entry);
    return (
      <button
        key={place}
        class={`row mono ${place > index ? 'future' : ''}`}
        aria-current={place === places[current]}
        onClick={() => session.seek(session.log.entries.indexOf(entry))}
      >
        <time class="dim">{instantOf(entry.at)}</time>
        <span class="clip">{actor}</span>
        <span class={`clip ${toneOf(entry)}`}>{event}</span>
        <span class={`clip ${result.startsWith('→') ? '' : 'dim'}`} title={result}>
          {result}
        </span>
      </button>
    );
  };
  const tools = (
    <>
      <span class="count">{places.length.toLocaleString('en')}</span>
      <span class="dim grow clip">
        {route.actor ? `Only ${route.actor}. ` : ''}Choose one to travel to it.
      </span>
      <PushFilter />
      <Search label="Search events" value={search} onInput={setSearch} />
    </>
  );
  return (
    <>
      <Panel title="Event log" class="log" tools={tools}>
        <div class="row head">
          <span>Time</span>
          <span>Actor</span>
          <span>Event</span>
          <span>Result</span>
        </div>
        {places.length > 0 ? (
          <Rows
            key={narrow}
            items={places}
            rowHeight={narrow ? 44 : 26}
            reveal={current}
            yields={!session.paused}
            row={row}
          />
        ) : (
          <Empty title="No event matches">
            {log.entries[0] && `The log starts at ${timeOf(log.entries[0].at, log.head.at)}.`}
          </Empty>
        )}
      </Panel>
      <Panel title="As sent">
        <pre class="scroll json" tabIndex={0}>
          {shown && jsonOf(shown)}
        </pre>
      </Panel>
    </>
  );
}
