// A laid-out graph in absolute coordinates. The page and the generator of the docs' diagrams share it.
import type { ElkExtendedEdge, ElkNode } from 'elkjs/lib/elk-api.js';

export type Layout = (graph: ElkNode) => Promise<ElkNode>;

export type Point = readonly [x: number, y: number];

export interface Rectangle {
  x: number;
  y: number;
  width: number;
  height: number;
}

export interface Placement {
  width: number;
  height: number;
  /** Parents come before their children. */
  nodes: Map<string, Rectangle>;
  edges: Map<string, { path: string; points: Point[]; label: Rectangle | undefined }>;
}

/** Graphs are lettered in a monospaced font, so text is measured without a browser. */
export const textWidth = (text: string, fontSize: number): number => Math.ceil(text.length * fontSize * 0.6);

const cornerRadius = 7;

const pointsOf = ({ sections = [] }: ElkExtendedEdge, dx: number, dy: number): Point[] =>
  sections.flatMap(({ startPoint, bendPoints = [], endPoint }) =>
    [startPoint, ...bendPoints, endPoint].map(({ x, y }) => [x + dx, y + dy] as const),
  );

function pathOf(points: Point[]): string {
  const text = (point: Point): string => point.map((part) => Math.round(part * 10) / 10).join(' ');
  const towards = ([x, y]: Point, [toX, toY]: Point): string => {
    const share = Math.min(0.5, cornerRadius / (Math.hypot(toX - x, toY - y) || 1));
    return text([x + (toX - x) * share, y + (toY - y) * share]);
  };
  const steps = points.map((point, index) => {
    const [before, after] = [points[index - 1], points[index + 1]];
    if (!before || !after) return `${before ? 'L' : 'M'}${text(point)}`;
    return `L${towards(point, before)}Q${text(point)} ${towards(point, after)}`;
  });
  return steps.join('');
}

/** Lays a graph out, with its corner at `dx`, `dy`. All its edges must be listed at its root. */
export async function place(layout: Layout, graph: ElkNode, dx = 0, dy = 0): Promise<Placement> {
  const coordinates = { 'elk.json.shapeCoords': 'ROOT', 'elk.json.edgeCoords': 'ROOT' };
  const laid = await layout({ ...graph, layoutOptions: { ...graph.layoutOptions, ...coordinates } });
  const rectangleOf = ({ x = 0, y = 0, width = 0, height = 0 }: Partial<Rectangle>): Rectangle => ({
    x: Math.round(x + dx),
    y: Math.round(y + dy),
    width: Math.round(width),
    height: Math.round(height),
  });
  const { width, height } = rectangleOf(laid);
  const placement: Placement = { width, height, nodes: new Map(), edges: new Map() };
  const visit = (node: ElkNode): void => {
    placement.nodes.set(node.id, rectangleOf(node));
    node.children?.forEach(visit);
  };
  laid.children?.forEach(visit);
  for (const edge of laid.edges ?? []) {
    const label = edge.labels?.[0];
    const points = pointsOf(edge, dx, dy);
    placement.edges.set(edge.id, { path: pathOf(points), points, label: label && rectangleOf(label) });
  }
  return placement;
}
