// `npm run circles`: no import circles, and folders that import one way. Type imports and `import()` count.

/** What each folder of src/ may import, besides itself. testing/ and cli/ may import any of them. */
const layers = {
  model: [],
  os: ['model'],
  feed: ['model'],
  protocol: ['model', 'feed'],
  store: ['model'],
  build: ['model'],
  hot: ['model'],
  spool: ['model', 'os'],
  engines: ['model', 'os', 'hot', 'build'],
  client: ['model', 'protocol', 'build'],
  agent: ['model', 'os', 'protocol', 'engines', 'machines'],
  orchestrator: ['model', 'protocol', 'store', 'build', 'feed', 'machines'],
  server: ['model', 'protocol', 'store', 'feed', 'orchestrator', 'machines'],
};

/** A module's instance and what it owns refer to each other, as the language's module records do. */
const linkerRecords = '^src/engines/node/(instance|effects|state|servers)\\.ts$';

const folders = (names) => `^(src/)?(${names.join('|')})/`;
const ours = '^(src|machines|inspector)/';

export default {
  forbidden: [
    { name: 'no-circle', from: {}, to: { circular: true, via: { pathNot: linkerRecords } } },
    {
      name: 'machines-import-only-xstate',
      from: { path: '^machines/' },
      to: { pathNot: ['^machines/', '(^|/)xstate($|/)'] },
    },
    ...Object.entries(layers).map(([layer, allowed]) => ({
      name: `${layer}-imports-only-${allowed.join('-') || 'itself'}`,
      from: { path: `^src/${layer}/`, pathNot: '^src/orchestrator/api/' },
      to: { path: ours, pathNot: folders([layer, ...allowed]) },
    })),
    {
      name: 'engines-load-build-on-demand',
      comment: 'An agent loads no build tool, unless it has to compile its fallback.',
      from: { path: '^src/engines/' },
      to: { path: '^src/build/', dynamic: false },
    },
    {
      name: 'orchestrator-api-imports-no-tool',
      comment: 'The API joins the core to its server and to attached agents, so it may import those too.',
      from: { path: '^src/orchestrator/api/' },
      to: {
        path: ours,
        pathNot: folders(['orchestrator', ...layers.orchestrator, 'server', 'agent', 'engines']),
      },
    },
  ].map((rule) => ({ severity: 'error', ...rule })),
  options: {
    tsPreCompilationDeps: true,
    doNotFollow: { path: 'node_modules' },
    skipAnalysisNotInRules: true,
  },
};
