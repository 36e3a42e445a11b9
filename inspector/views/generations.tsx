import { useState } from 'preact/hooks';
import type { GenerationStatus } from '../../src/model/api.js';
import { describeOrigin } from '../../src/model/origin.js';
import { maxDrawnModules, ModuleGraph, signs } from '../chart/module-graph.js';
import { type MarkedModule, markModules, marks } from '../modules.js';
import { Empty, Mark, Name, Panel } from '../parts/basics.js';
import { Diff } from '../parts/diff.js';
import { useLoaded } from '../parts/hooks.js';
import { OriginFacts } from '../parts/origin.js';
import { type Drain, drainsOf, pinCount, Pins } from '../parts/pins.js';
import { Rollback } from '../parts/rollback.js';
import { Rows } from '../parts/rows.js';
import { useSession } from '../session.js';
import { count, timeOf } from '../words.js';

/** A target may still drain a generation that the registry has let go. */
interface Listed {
  generation: number;
  status: GenerationStatus | undefined;
  drains: Drain[];
}

function Standing({ listed: { status, drains } }: { listed: Listed }) {
  return (
    <span class="standings">
      {status?.active && <Mark tone="good">active</Mark>}
      {status?.quarantined && <Mark tone="bad">quarantined</Mark>}
      {drains.length > 0 && <Mark tone="warn">draining</Mark>}
      {!status?.active && <Mark tone="idle">{status?.retained ? 'retained' : 'released'}</Mark>}
    </span>
  );
}

function Code({ generation, base }: { generation: number; base: number | undefined }) {
  const { source, live } = useSession();
  const [chosen, setChosen] = useState<string>();
  const { value: modules, error } = useLoaded(`${generation} ${base} ${live.state}`, async () => {
    const [list, older] = await Promise.all([source.modules(generation), base ? source.modules(base) : null]);
    if (!list || (base && !older))
      throw new Error(`Generation ${list ? base : generation} is no longer retained.`);
    return markModules(list, older);
  });
  if (!modules) {
    return (
      <Panel title="Modules" class="grow">
        <Empty title={error ? 'The code cannot be shown' : 'Loading…'}>{error}</Empty>
      </Panel>
    );
  }
  const selected = modules.find(({ id }) => id === chosen) ?? modules[0];
  const select = ({ id }: MarkedModule): void => setChosen(id);
  const legend = (
    <>
      <span class="dim grow">
        {modules.length > maxDrawnModules && `The first ${maxDrawnModules} of ${modules.length} are drawn.`}
      </span>
      {marks.map((mark) => {
        const { length } = modules.filter((module) => module.mark === mark);
        return length > 0 && <span class={`key ${mark}`}>{`${signs[mark]} ${length} ${mark}`}</span>;
      })}
    </>
  );
  const row = (module: MarkedModule) => (
    <button key={module.id} class="row" aria-current={module === selected} onClick={() => select(module)}>
      <span class="clip mono">
        <Name name={module.name} />
      </span>
      <span class={`key ${module.mark}`}>{module.mark}</span>
    </button>
  );
  return (
    <>
      <Panel title="Modules" class="graph" tools={legend}>
        <ModuleGraph modules={modules} selected={selected} select={select} />
      </Panel>
      <Panel title="Source" class="source" tools={<span class="mono dim clip">{selected?.name}</span>}>
        <div class="split">
          <Rows items={modules} rowHeight={30} row={row} />
          {selected && <Diff key={selected.id} module={selected} />}
        </div>
      </Panel>
    </>
  );
}

function Generation({ listed, all }: { listed: Listed; all: GenerationStatus[] }) {
  const { generation, status, drains } = listed;
  const [chosen, setChosen] = useState<number>();
  const others = all.map((each) => each.generation).filter((each) => each !== generation);
  const base = others.find((each) => each === chosen) ?? others.find((each) => each < generation);
  const tools = (
    <>
      <Standing listed={listed} />
      <span class="mono dim grow" title={status?.digest}>
        {status?.digest.slice(0, 12)}
      </span>
      {status && others.length > 0 && (
        <label class="dim">
          Compare with
          <select value={base ?? 0} onChange={({ currentTarget }) => setChosen(Number(currentTarget.value))}>
            {others.map((each) => (
              <option key={each} value={each}>
                generation {each}
              </option>
            ))}
            {!others.some((each) => each < generation) && <option value={0}>nothing</option>}
          </select>
        </label>
      )}
      {status && <Rollback to={status} />}
    </>
  );
  return (
    <div class="column">
      <Panel title={`Generation ${generation}`} class="heading" tools={tools}>
        <OriginFacts origin={status?.origin} />
        {drains.length > 0 && <Pins drains={drains} />}
      </Panel>
      <Code generation={generation} base={base} />
    </div>
  );
}

export function Generations() {
  const session = useSession();
  const { feed, route } = session;
  const { generations } = feed.summary!;
  const drains = drainsOf(feed.targets.values());
  const numbers = new Set([...generations, ...drains].map(({ generation }) => generation));
  const all = [...numbers]
    .sort((a, b) => b - a)
    .map((generation) => ({
      generation,
      status: generations.find((each) => each.generation === generation),
      drains: drains.filter((each) => each.generation === generation),
    }));
  const selected = all.find(({ generation }) => String(generation) === route.generation) ?? all[0];
  if (!selected) return <Empty title="No generation yet">The first committed push makes one.</Empty>;

  const row = (listed: Listed) => {
    const { generation, status, drains } = listed;
    const push = feed.pushes.find((each) => each.generation === generation && each.outcome === 'committed');
    const notes = [
      status && count(status.modules, 'module'),
      push?.restores && `restores ${push.restores}`,
      drains.length > 0 && `${count(pinCount(drains), 'pin')} on ${count(drains.length, 'target')}`,
      status?.pins && `${count(status.pins, 'pin')} in the orchestrator`,
      describeOrigin(status?.origin),
    ];
    const href = session.href({ view: 'generations', generation: String(generation) });
    return (
      <a key={generation} class="row" href={href} aria-current={listed === selected}>
        <b>{generation}</b>
        <Standing listed={listed} />
        <time class="dim">{status && timeOf(status.at, feed.at)}</time>
        <small class="dim clip">{notes.filter(Boolean).join(' · ')}</small>
      </a>
    );
  };
  return (
    <>
      <Panel title="Generations" class="cards">
        <Rows items={all} rowHeight={54} row={row} />
      </Panel>
      <Generation listed={selected} all={generations} />
    </>
  );
}
