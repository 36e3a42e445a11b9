import { useState } from 'preact/hooks';
import { errorShareOf, failingToneOf, needsAttention } from '../../src/feed/troubles.js';
import type { LifecycleState, TargetStatus } from '../../src/model/api.js';
import { useSession } from '../session.js';
import { percent } from '../words.js';
import { Empty, Mark, Name, Panel, Search, type Tone } from './basics.js';
import { drainsOf, pinCount } from './pins.js';
import { Rows } from './rows.js';

const tones: Record<LifecycleState, Tone> = {
  empty: 'idle',
  ready: 'good',
  preparing: 'busy',
  broken: 'bad',
  closed: 'idle',
};

export function conditionOf(target: TargetStatus): [Tone, string] {
  const { state, link, reason, held, trouble, warnings } = target;
  const failing = failingToneOf(target);
  if (state === 'broken') return ['bad', `broken: ${reason?.replace('-', ' ')}`];
  if (link === 'lost') return ['warn', 'lost'];
  if (failing && state === 'ready' && !held) return [failing, 'failing'];
  if (trouble && state === 'ready' && !held) return ['warn', 'troubled'];
  if (warnings && state === 'ready' && !held) return ['warn', 'other packages'];
  return held ? ['busy', 'held'] : [tones[state], state];
}

const { compare } = new Intl.Collator('en', { numeric: true });

/** Sorts targets: those in trouble come first, then those that drain. */
export function fleetOrder(targets: Iterable<TargetStatus>): TargetStatus[] {
  const rank = (target: TargetStatus): number =>
    [
      target.state === 'broken',
      !!failingToneOf(target),
      needsAttention(target),
      target.draining.length > 0,
      true,
    ].indexOf(true);
  return [...targets].sort((a, b) => rank(a) - rank(b) || compare(a.name, b.name));
}

export function Fleet() {
  const session = useSession();
  const { feed, route } = session;
  const [filter, setFilter] = useState('');
  const wanted = filter.trim().toLowerCase();
  const targets = fleetOrder(feed.targets.values()).filter((target) => {
    const words = `${target.name} ${conditionOf(target)[1]} ${target.draining.length > 0 ? 'draining' : ''}`;
    return words.toLowerCase().includes(wanted);
  });
  const tools = (
    <>
      <span class="count">{targets.length.toLocaleString('en')}</span>
      <Search label="Filter by name or state" value={filter} onInput={setFilter} />
    </>
  );
  const row = (target: TargetStatus) => {
    const { name, generation, pins } = target;
    const [tone, word] = conditionOf(target);
    const old = pinCount(drainsOf([target]));
    const share = errorShareOf(target);
    const behind = generation !== null && generation < (feed.summary!.generation ?? 0);
    return (
      <a class="row" key={name} href={session.href({ target: name })} aria-current={name === route.target}>
        <Name name={name} />
        <Mark tone={tone}>{word}</Mark>
        <span class={`number ${behind ? 'warn' : ''}`}>
          {behind && <small class="wordy">behind </small>}
          {generation ?? '–'}
        </span>
        <span class="number">
          {old > 0 && <small class="warn">{old} old / </small>}
          {pins}
        </span>
        <span class={`number ${failingToneOf(target) ?? (share ? '' : 'dim')}`}>
          {share === null ? '–' : percent(share)}
        </span>
      </a>
    );
  };
  return (
    <Panel title="Fleet" class="fleet" tools={tools}>
      <div class="row head">
        <span>Target</span>
        <span>State</span>
        <span class="number">
          Gen<span class="wordy">eration</span>
        </span>
        <span class="number">Pins</span>
        <span class="number" title="The share of its latest calls that failed">
          Errors
        </span>
      </div>
      {targets.length > 0 ? (
        <Rows items={targets} rowHeight={30} row={row} />
      ) : (
        <Empty title={wanted ? 'No target matches' : 'No target is connected'} />
      )}
    </Panel>
  );
}
