import js from '@eslint/js';
import globals from 'globals';
import tseslint from 'typescript-eslint';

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
  {
    // In dist/, a direct import would load a second zod beside the one in src/model/zod.js.
    files: ['src/**'],
    ignores: ['src/model/zod.ts'],
    rules: {
      'no-restricted-imports': [
        'error',
        { paths: [{ name: 'zod/mini', message: 'Import src/model/zod.ts.' }] },
      ],
    },
  },
  { files: ['inspector/**', 'test/inspector/**'], languageOptions: { globals: globals.browser } },
);
