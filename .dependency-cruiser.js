// `npm run circles`: no import circles, and folders that import one way. Type imports and `import()` count.

/** What each folder of src/ may import, besides itself. testing/ and cli/ may import any of them. */
const layers = {
  model: [],
  os: ['model'],
  feed: ['model'],
  protocol: ['model', 'feed'],
  store: ['model'],
  build: ['model'],
  hot: [],
  engines: ['model', 'os', 'hot'],
  client: ['model', 'protocol', 'build'],
  agent: ['model', 'os', 'protocol', 'engines', 'machines'],
  orchestrator: ['model', 'protocol', 'store', 'build', 'feed', 'machines'],
  server: ['model', 'protocol', 'store', 'feed', 'orchestrator', 'machines'],
};

const folders = (names) => `^(src/)?(${names.join('|')})/`;
const ours = '^(src|machines|inspector)/';

export default {
  forbidden: [
    { name: 'no-circle', from: {}, to: { circular: true } },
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
