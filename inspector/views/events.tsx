import { useState } from 'preact/hooks';
import type { Entry } from '../../src/feed/types.js';
import { isStep, lineOf } from '../entries.js';
import { Empty, Panel, Search } from '../parts/basics.js';
import { Rows } from '../parts/rows.js';
import { useSession } from '../session.js';
import { instantOf } from '../words.js';

const maxShownChars = 20_000;

function toneOf(entry: Entry): string {
  if (entry.type === 'rootswap.push') return entry.push.failure ? 'bad' : 'good';
  return entry.type === 'rootswap.warning' || entry.type === 'rootswap.note' ? 'warn' : '';
}

function jsonOf(entry: Entry): string {
  const text = JSON.stringify({ ...entry, definition: undefined }, null, 2);
  return text.length > maxShownChars ? `${text.slice(0, maxShownChars)}\n…` : text;
}

export function Events() {
  const session = useSession();
  const { log, index, route } = session;
  const [search, setSearch] = useState('');
  const wanted = search.trim().toLowerCase();
  const matches = (entry: Entry): boolean =>
    !wanted || Object.values(lineOf(entry)).join(' ').toLowerCase().includes(wanted);
  const places: number[] = [];
  log.entries.forEach((entry, place) => isStep(entry, route.actor) && matches(entry) && places.push(place));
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
        <span class={`clip ${result.startsWith('→') ? '' : 'dim'}`}>{result}</span>
      </button>
    );
  };
  const tools = (
    <>
      <span class="count">{places.length.toLocaleString('en')}</span>
      <span class="dim">{route.actor ? `Only ${route.actor}. ` : ''}Choose one to travel to it.</span>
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
          <Rows items={places} rowHeight={26} reveal={current} yields={!session.paused} row={row} />
        ) : (
          <Empty title="No event matches" />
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
