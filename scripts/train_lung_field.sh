#!/usr/bin/env bash
# Trains, ships and evaluates the lung field's weights: train_lung_field.sh LIDC_SAMPLE_DIR WORK_DIR [OPTION...]
# LIDC_SAMPLE_DIR holds unpack.py, volumes.csv and lesions.csv. Run it in a clone, with .venv active.
# It replaces the weights even by worse ones. There is no validation in training, so the last weights are shipped.
set -euo pipefail
source_dir=$1 work=$2 bundle=bundles/lung_field_segmentation
real="'$work/chests/real'"

[ -d "$work/sample" ] || python "$source_dir/unpack.py" "$work/sample"
python -m scripts.prepare_chests "$work/sample" "$source_dir" "$work/chests"
python -m monai.bundle run training --config_file $bundle/configs/train.json --bundle_root $bundle \
  --dataset_dir "[$real,$real,$real,'$work/chests/generated']" --output_dir "$work/lung_field" "${@:3}"
cp "$work/lung_field/model_best.pt" $bundle/models/model.pt
cp "$work/chests/trained_on.txt" $bundle/docs/
python -m scripts.evaluate_lung_field "$work/sample" "$source_dir/lesions.csv" | tee "$work/lung_field/figures.txt"
