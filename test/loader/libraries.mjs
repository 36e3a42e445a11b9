// Pushes the source trees of real libraries, unchanged, and compares their answers with the packages' own.
// Usage, after `npm run build`: node test/loader/libraries.mjs <a directory in which they are installed>
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { pathToFileURL } from 'node:url';
import { moduleResolve } from 'import-meta-resolve';
import { createOrchestrator } from '../../dist/src/index.js';

const project = process.argv[2];
if (!project) throw new Error('Name a directory in which the libraries are installed.');

const attempt = (work) => {
  try {
    return work();
  } catch (error) {
    return error.message;
  }
};
const yaml = 'base: &b { x: 1, when: 2020-01-02 }\nlist:\n  - *b\n  - >\n    folded\n    text\n';

/** By package: the tree, its entry, and a question to put to both copies. */
const libraries = {
  'lodash-es': [
    '.',
    'lodash',
    (_) => [
      _.groupBy([1.2, 1.7, 2], Math.floor),
      _.template('<%- a %>')({ a: '<' }),
      _.default([3, 1, 2])
        .map((n) => n * 2)
        .sort()
        .value(),
    ],
  ],
  ramda: [
    'es',
    'index',
    (R) => [
      R.transduce(R.map(R.inc), R.flip(R.append), [], [1, 2]),
      R.over(R.lensPath(['a', 0]), R.negate, { a: [1] }),
    ],
  ],
  semver: [
    '.',
    'index',
    ({ default: s }) => [
      s.maxSatisfying(['1.2.3', '1.9.0', '2.0.0'], '^1.2'),
      s.subset('~1.2', '1.x'),
      attempt(() => s.major('x')),
    ],
    { exclude: ['bin'] },
  ],
  yaml: [
    'dist',
    'index',
    (y) => [y.parse(yaml), y.stringify(y.parse(yaml)), attempt(() => y.parse('a: ['))],
    { exclude: ['cli.mjs', 'test-events.js'] },
  ],
  graphql: [
    '.',
    'index.mjs',
    async (g) => [
      await g.graphql({
        schema: g.buildSchema('type Query { a(n: Int): Int }'),
        source: '{ a(n: 2) }',
        rootValue: { a: ({ n }) => n * 2 },
      }),
      g.introspectionFromSchema(g.buildSchema('type Query { a: [ID!] }')),
      attempt(() => g.parse('{')),
    ],
  ],
  rxjs: [
    'src',
    'index',
    (rx) =>
      rx.lastValueFrom(
        rx.interval(1).pipe(
          rx.take(5),
          rx.concatMap((n) => rx.of(n, n)),
          rx.scan((a, b) => a + b),
          rx.toArray(),
        ),
      ),
    { entries: ['index.ts'] },
  ],
  immer: [
    'src',
    'immer',
    (i) => (i.enablePatches(), i.produceWithPatches({ a: [1], b: {} }, (draft) => void draft.a.push(2))),
  ],
  zod: [
    'src',
    'index',
    ({ z }) => {
      const schema = z.object({ a: z.email(), b: z.array(z.number().int()).default([]) });
      return [
        schema.parse({ a: 'a@example.com' }),
        schema.safeParse({ b: [0.5] }).error.issues,
        z.toJSONSchema(schema),
      ];
    },
    { exclude: ['**/tests', '**/benchmarks'] },
  ],
  ajv: [
    'lib',
    'ajv',
    ({ Ajv }) => {
      const check = new Ajv({ allErrors: true }).compile({
        type: 'object',
        properties: { a: { enum: [1, {}] } },
        required: ['b'],
      });
      return [check({ a: 1, b: 1 }), check({ a: 2 }), check.errors];
    },
    { entries: ['ajv.ts'] },
  ],
  '@tanstack/query-core': [
    'src',
    'index',
    async ({ QueryClient, hashKey }) => {
      const client = new QueryClient();
      return [
        await client.fetchQuery({ queryKey: ['a'], queryFn: () => 1 }),
        client.getQueryData(['a']),
        hashKey([{ b: 1, a: 2 }]),
      ];
    },
  ],
};

const names = (exports) =>
  Object.keys(exports).filter((name) => !['default', '__esModule', 'module.exports'].includes(name));
const orchestrator = await createOrchestrator({ store: 'memory' });
for (const [name, [tree, entry, ask, options]] of Object.entries(libraries)) {
  const home = path.resolve(project, 'node_modules', name);
  const { version } = JSON.parse(fs.readFileSync(path.join(home, 'package.json'), 'utf8'));
  const base = path.join(home, tree);
  const registry = orchestrator.registry(name.replace(/\W/g, ''));
  try {
    const agent = await registry.attach({ base });
    const { changes } = await registry.push(base, options);
    const native = await import(moduleResolve(name, pathToFileURL(path.resolve(project, 'main.js'))).href);
    await agent.run(async (root) => {
      const swapped = root.module(entry);
      assert.deepEqual(
        names(native).filter((exported) => !(exported in swapped)),
        [],
      );
      assert.equal(JSON.stringify(await ask(swapped)), JSON.stringify(await ask(native)));
    });
    console.log(`${name} ${version}, ${tree}: ${changes.added.length} modules, the same answers`);
  } catch (error) {
    process.exitCode = 1;
    console.log(`${name} ${version}, ${tree}: ${error.message}`);
  }
}
await orchestrator.close();
