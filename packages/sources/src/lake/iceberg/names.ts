export const METADATA_FOLDER = "metadata";
export const METADATA_FILE = /(\.gz)?\.metadata\.json(\.gz)?$/;
