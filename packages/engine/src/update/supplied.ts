export { loadSuppliedVocabularies } from "../saved/nvtabular/vocabularies.ts";
