import { useState } from 'preact/hooks';
import { ModuleGraph, signs } from '../chart/module-graph.js';
import { type MarkedModule, markModules, marks } from '../modules.js';
import { useSession } from '../session.js';
import { Empty, Name, Panel, Search } from './basics.js';
import { Diff } from './diff.js';
import { useLoaded } from './hooks.js';
import { Rows } from './rows.js';

interface CodeProps {
  generation: number;
  /** An earlier generation; null before the first, and `unknown` if the one before is gone. */
  base: number | null | 'unknown';
}

const wordOf = (mark: MarkedModule['mark']): string => (mark === 'not-compared' ? 'not compared' : mark);

function Imports({ module, modules }: { module: MarkedModule; modules: MarkedModule[] }) {
  const ids = new Set(module.imports);
  const imported = modules.filter(({ id }) => ids.has(id));
  const importers = modules.filter(({ imports }) => imports.includes(module.id));
  if (imported.length + importers.length === 0) return null;
  const namesOf = (list: MarkedModule[]): string => list.map(({ name }) => name).join(', ');
  return (
    <details class="imports">
      <summary>
        Imports {imported.length}, imported by {importers.length}
      </summary>
      {imported.length > 0 && <p class="mono">Imports: {namesOf(imported)}</p>}
      {importers.length > 0 && <p class="mono">Imported by: {namesOf(importers)}</p>}
    </details>
  );
}

/** A generation's modules as a graph and a list, and the source of one. */
export function Code({ generation, base }: CodeProps) {
  const { source, live, recording } = useSession();
  const [chosen, setChosen] = useState<string>();
  const [search, setSearch] = useState('');
  const listOf = async (wanted: number) => {
    const list = await source.modules(wanted);
    if (list) return list;
    throw new Error(
      recording
        ? `The recording does not hold the code of generation ${wanted}.`
        : `Generation ${wanted} is no longer retained.`,
    );
  };
  const { value, error } = useLoaded(`${generation} ${base} ${live.state}`, async () => {
    const [list, older] = await Promise.all([
      listOf(generation),
      typeof base === 'number' ? listOf(base) : base,
    ]);
    // A whole app is files that start afresh. Its manifest has no imports to draw.
    return { modules: markModules(list, older), drawn: list.engine !== 'process' };
  });
  if (!value) {
    return (
      <Panel title="Modules" class="grow">
        <Empty title={error ? 'The code cannot be shown' : 'Loading…'}>{error}</Empty>
      </Panel>
    );
  }
  const { modules, drawn } = value;
  const wanted = search.trim().toLowerCase();
  const found = modules.filter(
    ({ name, mark }) => name.toLowerCase().includes(wanted) || wordOf(mark) === wanted,
  );
  const selected = found.find(({ id }) => id === chosen) ?? found[0];
  const select = (module: MarkedModule): void => {
    setChosen(module.id);
    if (!found.includes(module)) setSearch('');
  };
  const legend = (
    <>
      <span class="dim grow">{typeof base === 'number' && `From generation ${base} to ${generation}`}</span>
      {marks.map((mark) => {
        const { length } = modules.filter((module) => module.mark === mark);
        return length > 0 && <span class={`key ${mark}`}>{`${signs[mark]} ${length} ${wordOf(mark)}`}</span>;
      })}
    </>
  );
  const row = (module: MarkedModule) => (
    <button key={module.id} class="row" aria-current={module === selected} onClick={() => select(module)}>
      <span class="clip mono">
        <Name name={module.name} />
      </span>
      <span class={`key ${module.mark}`}>{wordOf(module.mark)}</span>
    </button>
  );
  const tools = (
    <>
      <span class="mono dim clip grow">{selected?.name}</span>
      <Search label="Search modules" value={search} onInput={setSearch} />
    </>
  );
  return (
    <>
      <Panel title="Modules" class={`graph ${drawn ? '' : 'bare'}`} tools={legend}>
        {drawn && <ModuleGraph modules={modules} selected={selected} select={select} />}
      </Panel>
      <Panel title="Source" class="source" tools={tools}>
        {selected ? (
          <div class="split">
            <Rows items={found} rowHeight={30} reveal={found.indexOf(selected)} row={row} />
            <div class="text">
              <Imports module={selected} modules={modules} />
              <Diff key={selected.id} module={selected} />
            </div>
          </div>
        ) : (
          <Empty title="No module matches" />
        )}
      </Panel>
    </>
  );
}
