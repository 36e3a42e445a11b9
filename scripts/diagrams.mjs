// Writes docs/statecharts.md and its diagrams from the machines, with the inspector's own layout.
import fs from 'node:fs';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import ELK from 'elkjs/lib/elk.bundled.js';
import { build } from 'esbuild';
import { projectDir } from './compile.mjs';

/** Node 20 cannot import TypeScript. */
async function loadSources() {
  const contents = `export * as machines from './machines/index.ts';
    export * from './src/feed/definition.ts';
    export * from './inspector/chart/layout.ts';`;
  const stdin = { contents, resolveDir: projectDir };
  const { outputFiles } = await build({ stdin, bundle: true, keepNames: true, format: 'esm', write: false });
  return import(`data:text/javascript;base64,${Buffer.from(outputFiles[0].contents).toString('base64')}`);
}

const { machines, definitionOf, layChart, lettering, statesOf, transitionsOf } = await loadSources();

/** These come first. Any other machine follows them. */
const leading = ['leadership', 'registry', 'scheduler', 'candidate', 'target', 'agent', 'order', 'lease'];
const rank = ({ id }) => (leading.includes(id) ? leading.indexOf(id) : leading.length);
const escape = (text) => text.replaceAll('&', '&amp;').replaceAll('<', '&lt;');

const style = `text{font:${lettering.state}px 'JetBrains Mono',Menlo,'DejaVu Sans Mono',monospace;fill:#1a1e29}
rect{fill:#f3f4fb;stroke:#7b84a0}.compound,.region,.any{fill:none}.region,.any{stroke-dasharray:4 3}
.paper{fill:#fff;stroke:none}.arrow{fill:none;stroke:#7b84a0;marker-end:url(#head)}
.event{font-size:${lettering.event}px;fill:#4551cf;text-anchor:middle}`;

const rect = (kind, { x, y, width, height }, inset = 0) =>
  `<rect class="${kind}" x="${x + inset}" y="${y + inset}" width="${width - 2 * inset}" height="${height - 2 * inset}" rx="${7 - inset}"/>`;

function svgOf({ width, height, boxes, arrows }) {
  const states = boxes.map((box) => {
    const { y, kind, initial, name } = box;
    const x = box.x + box.indent;
    const baseline = y + (kind === 'any' ? 15 : 17.5);
    const marks = [
      kind === 'final' ? rect(kind, box, 3) : '',
      initial ? `<circle cx="${x + 12}" cy="${baseline - 4.5}" r="2.5"/>` : '',
    ];
    return `${rect(kind, box)}${marks.join('')}<text x="${x + (initial ? 20 : 10)}" y="${baseline}">${escape(name)}</text>`;
  });
  const labels = arrows.map(({ label, lines }) => {
    const at = (row) => `x="${label.x + label.width / 2}" y="${label.y + (row + 1) * lettering.line - 2}"`;
    const texts = lines.map((line, row) => `<text class="event" ${at(row)}>${escape(line)}</text>`);
    return rect('paper', label) + texts.join('');
  });
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${width} ${height}" width="${width}" height="${height}">`,
    `<style>${style}</style>`,
    '<marker id="head" orient="auto" overflow="visible"><path d="M0.5 0l-6.5 3.5v-7z" fill="#7b84a0"/></marker>',
    rect('paper', { x: 0, y: 0, width, height }),
    ...states,
    ...arrows.map((arrow) => `<path class="arrow" d="${arrow.path}"/>`),
    ...labels,
    '</svg>\n',
  ].join('\n');
}

function sectionOf(root) {
  const nameOf = (id) => `\`${id.replace(/^#?[^.]+\.?/, '') || 'any'}\``;
  const rows = statesOf(root).map((state) => {
    const moves = transitionsOf(state)
      .filter(({ target }) => target)
      .map(({ event, guard, target }) => {
        const trigger = event ? `\`${event}\`` : 'always';
        return `${trigger}${guard ? ` if ${guard}` : ''} → ${target.map(nameOf).join(', ')}`;
      });
    if (state === root && moves.length === 0) return '';
    return `| ${nameOf(state.id)} | ${state === root ? '' : (state.description ?? '')} | ${moves.join('<br>')} |\n`;
  });
  return `## ${root.id}

${root.description ?? ''}

![The ${root.id} statechart](images/${root.id}.svg)

| State | Meaning | Transitions |
| --- | --- | --- |
${rows.join('')}`;
}

const preface = `# Statecharts

These are the XState machines that run in production, exported as \`rootswap/machines\`. The
[inspector](inspector.md) shows the orchestrator's own as they move.

This page is generated from \`machines/\` by \`npm run diagrams\`, and a test fails when it is stale.

A dot marks an initial state, a double border a final one, and a dashed frame a parallel region. An arrow from \`any\`
applies to every state around it that does not handle the event itself. Guards are tried in the order listed. Events
that change no state are left out.
`;

/** The contents of each generated file, by its path in the project. */
export async function diagrams() {
  const elk = new ELK();
  const charts = Object.values(machines).filter((value) => value.root);
  const roots = charts.map(definitionOf).sort((a, b) => rank(a) - rank(b));
  const files = { 'docs/statecharts.md': [preface, ...roots.map(sectionOf)].join('\n') };
  for (const root of roots) {
    const direction = root.type === 'parallel' ? 'RIGHT' : 'DOWN';
    files[`docs/images/${root.id}.svg`] = svgOf(
      await layChart((graph) => elk.layout(graph), root, direction),
    );
  }
  return files;
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  fs.mkdirSync(path.join(projectDir, 'docs/images'), { recursive: true });
  for (const [name, text] of Object.entries(await diagrams()))
    fs.writeFileSync(path.join(projectDir, name), text);
}
