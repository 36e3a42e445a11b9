import { compile } from '../../scripts/compile.mjs';

// Child processes import the package by name, so they need dist/ to match the sources.
export default () => compile();
