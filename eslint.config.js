import js from '@eslint/js';
import globals from 'globals';
import tseslint from 'typescript-eslint';

/** What each folder of src/ may import, besides itself. The order leaves no room for a circle. */
const layers = {
  model: [],
  feed: ['model'],
  protocol: ['model', 'feed'],
  store: ['model'],
  build: ['model'],
  engines: ['model'],
  client: ['model', 'protocol', 'build'],
  agent: ['model', 'protocol', 'engines', 'machines'],
  orchestrator: ['model', 'protocol', 'store', 'build', 'feed', 'machines'],
  server: ['model', 'protocol', 'store', 'feed', 'orchestrator', 'machines'],
};
const folders = [...Object.keys(layers), 'machines', 'testing', 'cli'];

const forbid = (files, regex, message) => ({
  files,
  rules: { 'no-restricted-imports': ['error', { patterns: [{ regex, message }] }] },
});

export default tseslint.config(
  { ignores: ['**/dist', '**/node_modules', '**/.rootswap', '**/.work'] },
  js.configs.recommended,
  tseslint.configs.recommended,
  {
    languageOptions: { globals: globals.node },
    rules: {
      '@typescript-eslint/no-unused-vars': ['error', { argsIgnorePattern: '^_', ignoreRestSiblings: true }],
    },
  },
  { files: ['inspector/**', 'test/inspector/**'], languageOptions: { globals: globals.browser } },
  forbid(['machines/**'], '^(?!xstate$|\\./)', 'Machines import xstate and each other, nothing else.'),
  Object.entries(layers).map(([layer, allowed]) => {
    const others = folders.filter((name) => name !== layer && !allowed.includes(name));
    return forbid(
      [`src/${layer}/**`],
      `^(\\.\\./)+(${others.join('|')})/`,
      `${layer} may import only: ${allowed.join(', ') || 'itself'}.`,
    );
  }),
  forbid(
    ['src/engines/process/guard.ts'],
    '^(\\.\\./)+(?!agent/orders/process/family\\.js$)\\w',
    "The process engine shares only the agent's view of processes.",
  ),
  // The Orchestrator that users hold joins the core to its server and to attached agents.
  { files: ['src/orchestrator/api/orchestrator.ts'], rules: { 'no-restricted-imports': 'off' } },
);
