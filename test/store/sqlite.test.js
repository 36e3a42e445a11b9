import { describe } from 'vitest';
import { folder } from '../support/folder.js';
import { storeContract } from './contract.js';
import { open } from './support.js';

describe('the contract', () =>
  storeContract(() => {
    const dataDir = folder();
    return () => open({ dataDir });
  }));
