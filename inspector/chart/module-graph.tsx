import type { MarkedModule } from '../modules.js';
import { Empty } from '../parts/basics.js';
import { Canvas } from '../parts/canvas.js';
import { useLoaded } from '../parts/hooks.js';
import { count, shorten } from '../words.js';
import { place, textWidth } from './drawing.js';
import { layout } from './elk.js';

const maxDrawnModules = 60;
const maxDrawnImports = 240;

export const signs: Record<MarkedModule['mark'], string> = {
  changed: '±',
  added: '+',
  removed: '−',
  're-instantiated': '↑',
  unchanged: '=',
  'not-compared': '?',
  original: '·',
};

const labelOf = ({ mark, name }: MarkedModule): string => `${signs[mark]} ${shorten(name, 32)}`;

interface ModuleGraphProps {
  modules: MarkedModule[];
  selected: MarkedModule | undefined;
  select(module: MarkedModule): void;
}

/** Arrows lead from a module to what it imports. A large graph is cut down to the modules that come first. */
export function ModuleGraph({ modules, selected, select }: ModuleGraphProps) {
  const drawn = modules.slice(0, maxDrawnModules);
  const ids = new Set(drawn.map(({ id }) => id));
  const edges = drawn.flatMap(({ id, imports }) =>
    imports.filter((to) => ids.has(to)).map((to) => ({ id: `${id}\n${to}`, sources: [id], targets: [to] })),
  );
  const imports = modules.reduce((sum, module) => sum + module.imports.length, 0);
  const graph = {
    id: 'modules',
    children: drawn.map((module) => ({
      id: module.id,
      width: textWidth(labelOf(module), 13) + 20,
      height: 28,
    })),
    edges: edges.slice(0, maxDrawnImports),
    layoutOptions: {
      'elk.algorithm': 'layered',
      'elk.direction': 'RIGHT',
      'elk.aspectRatio': '4',
      'elk.spacing.nodeNode': '12',
      'elk.layered.spacing.nodeNodeBetweenLayers': '44',
      'elk.layered.spacing.edgeNodeBetweenLayers': '18',
    },
  };
  const { value: laid, error } = useLoaded(JSON.stringify(graph), () => place(layout, graph));
  if (!laid) return <Empty title={error ? 'The graph cannot be drawn' : 'Laying out…'}>{error}</Empty>;
  const cuts = [
    drawn.length < modules.length && `${drawn.length} of ${count(modules.length, 'module')}`,
    graph.edges.length < imports && `${graph.edges.length} of ${count(imports, 'import')}`,
  ].filter(Boolean);
  return (
    <>
      {cuts.length > 0 && (
        <p class="remark">
          Only {cuts.join(' and ')} are drawn. Choose a module below to see all its imports.
        </p>
      )}
      <Canvas
        label="Module graph"
        width={laid.width}
        height={laid.height}
        focus={laid.nodes.get(selected?.id ?? '')}
      >
        {[...laid.edges].map(([id, { path }]) => (
          <path key={id} class="arrow" d={path} />
        ))}
        {drawn.map((module) => {
          const { x, y, width, height } = laid.nodes.get(module.id)!;
          return (
            <g
              key={module.id}
              class={`module ${module.mark}`}
              transform={`translate(${x} ${y})`}
              aria-current={module === selected}
              onClick={() => select(module)}
            >
              <title>{`${module.name}: ${module.mark}`}</title>
              <rect width={width} height={height} rx={module.mark === 'original' ? 14 : 6} />
              <text x={10} y={18.5}>
                {labelOf(module)}
              </text>
            </g>
          );
        })}
      </Canvas>
    </>
  );
}
