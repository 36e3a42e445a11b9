// Turns a statechart's definition into boxes and arrows.
import type { ElkNode } from 'elkjs/lib/elk-api.js';
import type { DefinedTransition, Definition } from '../../src/feed/types.js';
import { type Layout, place, type Point, type Rectangle, textWidth } from './drawing.js';

export interface Box extends Rectangle {
  id: string;
  /** The keys that lead to it from the root, joined by dots. */
  path: string;
  name: string;
  /** `any` stands for every state inside its parent, as the source of the parent's own transitions. */
  kind: 'atomic' | 'final' | 'compound' | 'region' | 'any';
  initial: boolean;
  /** How far its name is moved to the right, out of the way of arrows. */
  indent: number;
  description?: string | undefined;
}

/** Every transition between two states. */
export interface Arrow {
  /** By `arrowId`. */
  id: string;
  path: string;
  label: Rectangle;
  lines: string[];
  /** Each event with its guard. */
  details: string[];
}

export interface Chart {
  width: number;
  height: number;
  boxes: Box[];
  arrows: Arrow[];
}

export type Direction = 'DOWN' | 'RIGHT';
export const lettering = { state: 13, event: 11, line: 13 };
export const arrowId = (source: string, target: string): string => `${source}>${target}`;

const titleHeight = 26;
const regionGap = 12;
const regionTitle = 20;

/** XState's names for its own events, as a reader would say them. */
export function eventName(type: string): string {
  const [, delay] = /^xstate\.after\.([^.]+)/.exec(type) ?? [];
  const [, ending, actor] = /^xstate\.(done|error)\.actor\.(.+)/.exec(type) ?? [];
  if (delay) return `after ${delay}`;
  if (actor) return `${actor} ${ending}`;
  return type.startsWith('xstate.done.state.') ? 'done' : type.replace(/^xstate\./, '');
}

/** A state's transitions. The event of an eventless one is empty. @lazy */
export const transitionsOf = ({ on, always }: Definition): (DefinedTransition & { event: string })[] =>
  [...Object.entries(on), ['', always] as const].flatMap(([type, list]) =>
    list.map((transition) => ({ ...transition, event: eventName(type) })),
  );

export const statesOf = (state: Definition): Definition[] => [
  state,
  ...Object.values(state.states).flatMap(statesOf),
];

function linksOf(region: Definition) {
  const inside = new Set(statesOf(region).map(({ id }) => id));
  const links = new Map<string, { from: string; to: string; lines: Set<string>; details: string[] }>();
  for (const state of statesOf(region)) {
    for (const { event, guard, target = [] } of transitionsOf(state)) {
      for (const to of target.map((id) => id.slice(1)).filter((id) => inside.has(id))) {
        const inward = statesOf(state).some(({ id }) => id === to && id !== state.id);
        const from = inward ? `${state.id}.*` : state.id;
        const link = links.get(arrowId(state.id, to)) ?? { from, to, lines: new Set(), details: [] };
        link.lines.add(event || (guard && guard.length < 16 ? `[${guard}]` : 'always'));
        link.details.push(`${event || 'always'}${guard ? ` [${guard}]` : ''}`);
        links.set(arrowId(state.id, to), link);
      }
    }
  }
  return links;
}

const spacing = {
  'elk.spacing.nodeNode': '14',
  'elk.spacing.edgeNode': '10',
  'elk.spacing.edgeEdge': '7',
  'elk.spacing.edgeLabel': '2',
  'elk.spacing.nodeSelfLoop': '12',
  'elk.layered.spacing.nodeNodeBetweenLayers': '8',
  'elk.layered.spacing.edgeNodeBetweenLayers': '9',
  'elk.layered.spacing.edgeEdgeBetweenLayers': '6',
  'elk.layered.nodePlacement.strategy': 'NETWORK_SIMPLEX',
  'elk.layered.compaction.postCompaction.strategy': 'EDGE_LENGTH',
};

const nameWidth = (name: string, initial: boolean): number =>
  textWidth(name, lettering.state) + (initial ? 30 : 20);

/** The first place along the top of a box where no arrow runs through a name of this width. */
function freeIndent({ x, y, width }: Rectangle, needed: number, routes: Point[][]): number {
  const middle = y + titleHeight / 2;
  const crossings = routes.flatMap((points) =>
    points
      .filter(([, at], index) => index > 0 && at > middle !== points[index - 1]![1] > middle)
      .map(([at]) => at - x),
  );
  const isFree = (from: number): boolean =>
    from >= 0 && from + needed <= width && crossings.every((at) => at <= from + 4 || at >= from + needed - 4);
  return Math.round([0, ...crossings.sort((a, b) => a - b)].find(isFree) ?? 0);
}

async function layRegion(
  layout: Layout,
  region: Definition,
  path: string,
  direction: Direction,
  [dx, dy]: [number, number],
): Promise<Chart> {
  const links = linksOf(region);
  const sources = new Set([...links.values()].map(({ from }) => from));
  const facts = new Map<string, Omit<Box, keyof Rectangle | 'indent'>>();

  const childrenOf = (parent: Definition, prefix: string): ElkNode[] => {
    const nodes = Object.entries(parent.states).map(([name, state]): ElkNode => {
      const { id, description } = state;
      const children = childrenOf(state, `${prefix}${name}.`);
      const leaf = state.type === 'final' ? 'final' : 'atomic';
      const kind = children.length === 0 ? leaf : parent.type === 'parallel' ? 'region' : 'compound';
      const initial = parent.initial === name;
      facts.set(id, { id, path: prefix + name, name, kind, initial, description });
      const width = nameWidth(name, initial);
      if (children.length === 0) return { id, width, height: 26 };
      const padding = `[top=${titleHeight},left=10,bottom=10,right=10]`;
      return { id, children, layoutOptions: { ...spacing, 'elk.padding': padding } };
    });
    const id = `${parent.id}.*`;
    if (!sources.has(id)) return nodes;
    const description = 'Any state in here that does not handle the event itself.';
    facts.set(id, { id, path: `${prefix}*`, name: 'any', kind: 'any', initial: false, description });
    return [{ id, width: 44, height: 22 }, ...nodes];
  };

  const graph: ElkNode = {
    id: region.id,
    children: childrenOf(region, path && `${path}.`),
    edges: [...links].map(([id, { from, to, lines }]) => {
      const width = Math.max(...[...lines].map((line) => textWidth(line, lettering.event))) + 6;
      const layoutOptions = { 'elk.edgeLabels.inline': String(from !== to) };
      const labels = [{ text: id, width, height: lines.size * lettering.line + 2, layoutOptions }];
      return { id, sources: [from], targets: [to], labels };
    }),
    layoutOptions: {
      ...spacing,
      'elk.algorithm': 'layered',
      'elk.direction': direction,
      'elk.hierarchyHandling': 'INCLUDE_CHILDREN',
      'elk.padding': '[top=10,left=10,bottom=10,right=10]',
    },
  };
  const { width, height, nodes, edges } = await place(layout, graph, dx, dy);
  const arrows = [...edges].map(([id, { path, label }]) => {
    const { lines, details } = links.get(id)!;
    return { id, path, label: label!, lines: [...lines], details };
  });
  const routes = [...edges.values()].map(({ points }) => points);
  const boxes = [...nodes].map(([id, area]) => {
    const box = facts.get(id)!;
    return { ...box, ...area, indent: freeIndent(area, nameWidth(box.name, box.initial), routes) };
  });
  return { width, height, arrows, boxes };
}

/** The regions of a parallel chart share no arrow, so each is laid out alone and they stand side by side. */
export async function layChart(layout: Layout, root: Definition, direction: Direction): Promise<Chart> {
  if (root.type !== 'parallel') return layRegion(layout, root, '', direction, [0, 0]);
  const chart: Chart = { width: 0, height: 0, boxes: [], arrows: [] };
  for (const [name, region] of Object.entries(root.states)) {
    const after = (extent: number): number => (extent === 0 ? 1 : extent + regionGap);
    const [x, y] = direction === 'DOWN' ? [after(chart.width), 1] : [1, after(chart.height)];
    const laid = await layRegion(layout, region, name, direction, [x, y + regionTitle]);
    const area = { x, y, width: Math.max(laid.width, 120), height: laid.height + regionTitle };
    const { id, description } = region;
    chart.boxes.push({
      id,
      path: name,
      name,
      kind: 'region',
      initial: false,
      indent: 0,
      description,
      ...area,
    });
    chart.boxes.push(...laid.boxes);
    chart.arrows.push(...laid.arrows);
    chart.width = Math.max(chart.width, x + area.width + 1);
    chart.height = Math.max(chart.height, y + area.height + 1);
  }
  return chart;
}
